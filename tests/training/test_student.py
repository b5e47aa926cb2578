"""SFT and GRPO, with real gradient steps on a tiny Qwen3."""
# ruff: noqa: E402

import json
import subprocess
import sys
from statistics import fmean
from unittest.mock import Mock

import pytest

trl = pytest.importorskip("trl")

import accelerate
import torch

from goldsift.errors import GoldsiftError
from goldsift.progress import silent
from goldsift.training.evaluation.evaluate import evaluate
from goldsift.training.examples import load_examples
from goldsift.training.generation import generate
from goldsift.training.grpo import SharedPrefixGRPOTrainer, grpo_trainer
from goldsift.training.local_model import LocalModel
from goldsift.training.models import Chat, load_model, load_tokenizer
from goldsift.training.presets import training_settings
from goldsift.training.rewards import Rewards
from goldsift.training.runs import Run, load_curves
from goldsift.training.selector import Selector
from goldsift.training.sft import sft_trainer
from goldsift.training.train import train_grpo, train_retriever, train_sft
from goldsift.training.trainer import Training
from tests.paths import GOLDSIFT
from tests.support import INSTRUCTIONS, TOOLS
from tests.training.helpers import exported

# In bf16, rounding would hide small differences and make results depend on the CPU.
EXACT = {"lora_rank": 0, "trl": {"bf16": False}}
FULL = {**EXACT, "learning_rate": 5e-3}


@pytest.fixture(scope="module")
def student(small_export, qwen, tmp_path_factory):
    out = tmp_path_factory.mktemp("sft")
    train_sft(small_export.path, out, model=qwen, max_steps=120, **FULL)
    return out


def gradients(model):
    found = torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
    model.zero_grad()
    return found


def test_sft_lowers_the_loss_and_the_student_answers(student, small_export, tmp_path):
    results = Run.load(student).results
    assert results["last_loss"] < results["first_loss"] / 10
    # A model this small only learns by heart, which is enough to show that inference sees what training saw.
    report = evaluate(small_export, tmp_path, split="train", model=student)
    assert report["exact_match"]["curated"]["rate"] > 0
    assert report["per_instruction"]["calls"] > 1 and report["substep_gap"]["count"] == 12


def test_a_small_student_is_shown_only_the_likely_tools_of_a_trained_retriever(student, small_export, tmp_path):
    train_retriever(small_export, tmp_path)
    asked = next(small_export.rows("eval/train"))["instruction"]

    def least_score(**options):
        steps = Selector.load(small_export, model=student, **options).explain(asked).steps
        return min(score for step in steps for score in step.scores)

    assert least_score(retriever=tmp_path) > 0.5 > least_score(retriever=tmp_path, tau=0)
    assert least_score(retriever="hybrid") < 0.5


def test_a_student_that_miscopies_an_id_picks_the_candidate_that_it_finds_likeliest(student, small_export, monkeypatch):
    asked = next(small_export.rows("eval/train"))["instruction"]
    selector = Selector.load(small_export, model=student)
    meant, write = selector.explain(asked), LocalModel.completions

    def miscopy(*arguments):
        return [said._replace(text=said.text.replace('["', '["x')) for said in write(*arguments)]

    monkeypatch.setattr(LocalModel, "completions", miscopy)
    answer = Selector.load(small_export, model=student).explain(asked)
    assert answer.tools == meant.tools != [] and all('["x' in step.reply for step in answer.steps)


def expected_reward(model, export):
    """The mean reward of many samples for every training prompt. A run's own curve would not do: each of its steps
    has other prompts, and they differ more than the steps do."""
    chat, rewards = Chat(load_tokenizer(str(model)), True), Rewards(export, 4)
    examples, _ = load_examples(export, "grpo/train", chat, training_settings("grpo"))
    examples = [example for example in examples for _ in range(16)]
    torch.manual_seed(0)
    replies = generate(load_model(str(model)), [example.prompt for example in examples], chat.ends, 80, 0.9)
    return fmean(rewards.reward(chat.reply(reply), e.row) for reply, e in zip(replies, examples, strict=True))


def test_grpo_raises_the_reward(student, small_export, tmp_path):
    # With fewer prompts in an update, noise outweighs the signal for a model this small.
    options = {"max_steps": 15, "batch_size": 16, "learning_rate": 5e-4, "max_new_tokens": 80}
    train_grpo(small_export, tmp_path, model=student, **options, **EXACT)
    assert expected_reward(tmp_path, small_export) > expected_reward(student, small_export) + 0.05
    assert {"plan_reward", "select_reward", "leak_rate"} <= {name for point in load_curves(tmp_path) for name in point}
    assert evaluate(small_export, tmp_path / "eval", model=tmp_path)["instructions"] == 3


def test_both_methods_train_on_conversations(agent_export, qwen, tmp_path):
    run = train_sft(agent_export, tmp_path / "sft", model=qwen, max_steps=2)
    assert run.rows["used"] > agent_export.manifest["counts"]["eval/train"] and run.masked
    assert train_grpo(agent_export, tmp_path / "grpo", model=tmp_path / "sft", max_steps=1, max_new_tokens=8).finished


@pytest.mark.filterwarnings("ignore:`label_smoothing_factor`")
@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_sft_loss_and_gradients_equal_trl(student, small_export, tmp_path, smoothing):
    fields = {"bf16": False, "label_smoothing_factor": smoothing}
    settings = training_settings("sft", model=student, lora_rank=0, trl=fields)
    trainer = sft_trainer(Training("sft", small_export, settings, tmp_path))
    batch = trainer.data_collator([trainer.train_dataset[0], trainer.train_dataset[-1]])
    found = []
    for kind in (trl.SFTTrainer, type(trainer)):
        loss = kind.compute_loss(trainer, trainer.model, dict(batch))
        loss.backward()
        found.append((loss, gradients(trainer.model)))
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


def test_a_grpo_update_equals_trl(student, small_export, tmp_path):
    settings = training_settings("grpo", model=student, max_new_tokens=80, **EXACT)
    training, found, rollouts = Training("grpo", small_export, settings, tmp_path), [], None
    for kind in (trl.GRPOTrainer, SharedPrefixGRPOTrainer):
        trainer = grpo_trainer(training, Rewards(small_export), kind)
        trainer.model.train()
        trainer.current_gradient_accumulation_steps = settings.batch_size
        rows = next(iter(trainer.get_train_dataloader()))
        rollouts = rollouts or trainer._generate_single_turn(
            [training.chat.prompt(row["prompt"]) for row in rows], None, settings.rollouts
        )
        trainer._generate_single_turn = lambda *_, same=rollouts: same
        total = 0
        for trainer._step in range(settings.batch_size):
            batch = trainer._prepare_inputs(rows)
            loss = trainer.compute_loss(trainer.model, batch)
            loss.backward()
            total += loss.item()
        found.append((total, gradients(trainer.model)))
    assert len(batch["prompt_ids"].unique(dim=0)) == 1
    assert found[0][1].norm() > 0.01
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-3)


class Interrupted(Exception):
    pass


def test_a_resumed_lora_run_ends_as_a_whole_one(small_export, qwen, tmp_path):
    def interrupt(stage, done, total, note=""):
        if done == 4:
            raise Interrupted

    options = {"model": qwen, "max_steps": 6, "save_steps": 2}
    train_sft(small_export.path, tmp_path / "whole", **options)
    with pytest.raises(Interrupted):
        train_sft(small_export.path, tmp_path / "cut", progress=interrupt, **options)
    with pytest.raises(GoldsiftError, match="has not finished"):
        Selector.load(small_export, model=tmp_path / "cut").select("Find hotels.")
    steps = []
    train_sft(small_export.path, tmp_path / "cut", progress=lambda stage, done, *_: steps.append(done), **options)
    assert steps[0] == 3
    whole, cut = ((tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "cut"))
    assert whole == cut
    with pytest.raises(GoldsiftError, match="another learning_rate"):
        train_sft(small_export.path, tmp_path / "cut", learning_rate=0.5, **options)


def test_two_processes_train_and_resume(small_export, qwen, tmp_path):
    def train(steps):
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
        loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        command = ["train", "sft", small_export.path, "--model", qwen, "--out", tmp_path, "--max-steps", str(steps)]
        done = subprocess.run([*torchrun, *loopback, *GOLDSIFT, *command], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        assert done.stdout.count("Saved to") == 1
        return done.stderr

    assert "Training: 1/2" in train(2)
    assert (tmp_path / "checkpoint-2" / "rng_state_1.pth").exists()
    assert "Training: 3/4" in train(4)
    assert [point["step"] for point in load_curves(tmp_path)] == [1, 2, 3, 4]


def test_engine_settings_reach_trl(small_export, qwen, tmp_path):
    settings = training_settings("grpo", "qwen3-8b", model=qwen, trl={"use_vllm": True, "vllm_mode": "server"})
    config = Training("grpo", small_export, settings, tmp_path).config(trl.GRPOConfig, num_generations=16)
    assert (config.use_vllm, config.learning_rate, config.max_steps) == (True, 1e-6, 300)


def test_model_init_kwargs_reach_the_model(small_export, qwen, tmp_path):
    fields = {"model_init_kwargs": {"attention_dropout": 0.25, "dtype": "float64"}}
    settings = training_settings("sft", model=qwen, lora_rank=0, trl=fields)
    model = sft_trainer(Training("sft", small_export, settings, tmp_path)).model
    assert (model.config.attention_dropout, model.dtype) == (0.25, torch.float64)


def test_fsdps_own_checkpointing_takes_the_place_of_ours(small_export, qwen, tmp_path, monkeypatch):
    training = Training("sft", small_export, training_settings("sft", model=qwen), tmp_path)
    assert training.config(trl.SFTConfig, activation_checkpointing=True).activation_checkpointing
    own = {"fsdp": True, "fsdp_config": {"activation_checkpointing": True}}
    assert not training.config(trl.SFTConfig, activation_checkpointing=True, **own).activation_checkpointing
    monkeypatch.setenv("FSDP_ACTIVATION_CHECKPOINTING", "true")
    assert not training.config(trl.SFTConfig, activation_checkpointing=True).activation_checkpointing


@pytest.mark.parametrize("sharding", ["fsdp", "zero3"])
def test_a_sharded_run_leaves_a_whole_model(small_export, qwen, tmp_path, sharding):
    """Sharding needs GPUs, so only the saving is as it is there: transformers' own, told that the model is sharded."""
    training = Training("sft", small_export, training_settings("sft", model=qwen, max_steps=1, **FULL), tmp_path)
    trainer, zero = sft_trainer(training), {"zero_optimization": {"stage": 3}}
    plugin = accelerate.FullyShardedDataParallelPlugin(fsdp_version=2)
    assert "SHARDED" in str(plugin.state_dict_type)

    def gathered(_):
        if sharding == "zero3" and not zero["zero_optimization"].get("stage3_gather_16bit_weights_on_model_save"):
            raise ValueError("Cannot get 16bit model weights")
        return trainer.model.state_dict()

    trainer.train = lambda **_: None
    trainer.is_fsdp_enabled, trainer.is_deepspeed_enabled = sharding == "fsdp", sharding == "zero3"
    trainer.deepspeed, trainer.model_wrapped = Mock(config=zero), Mock(save_checkpoint=lambda folder: None)
    state = Mock(fsdp_plugin=plugin, deepspeed_plugin=Mock(deepspeed_config=zero))
    trainer.accelerator = Mock(wraps=trainer.accelerator, state=state, get_state_dict=gathered, parallelism_config=None)
    training.train(trainer, silent)
    assert load_model(str(tmp_path)).num_parameters() == trainer.model.num_parameters()


def test_a_model_that_is_cut_off_while_thinking_gets_more_room(qwen, tmp_path):
    export, student = exported(tmp_path, TOOLS, INSTRUCTIONS, **{"export.reasoning": True}), tmp_path / "sft"
    train_sft(export, student, model=qwen, max_steps=60, **FULL)
    prompt = next(row for row in export.rows("sft/train") if row["stage"] == "plan")["prompt"]
    (whole,) = LocalModel(str(student), True, 200).completions([prompt], "")
    thought = len(load_tokenizer(str(student)).encode(whole.text.partition("</think>")[0]))
    assert "</think>" in LocalModel(str(student), True, thought - 1).completions([prompt], "")[0].text
    with pytest.raises(GoldsiftError, match="still thinking"):
        LocalModel(str(student), True, 1).completions([prompt], "")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "/no/such/model"}, "Cannot load the model"),
        ({"trl": {"no_such_field": 1}}, "no_such_field"),
        ({"trl": {"packing": True}}, "no effect, as goldsift goes by --pack-tokens"),
    ],
)
def test_bad_input_leaves_nothing_behind(small_export, qwen, tmp_path, changes, message):
    with pytest.raises(GoldsiftError, match=message):
        train_sft(small_export.path, tmp_path / "out", **{"model": qwen, **changes})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["config.json", "run.json"])
def test_other_files_are_not_overwritten(small_export, qwen, tmp_path, name):
    (tmp_path / name).write_text(json.dumps({"mine": True}))
    with pytest.raises(GoldsiftError, match="holds other files"):
        train_sft(small_export.path, tmp_path, model=qwen)
