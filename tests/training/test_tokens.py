"""The tokens that a model is trained on, and the shortcuts that must change no result."""
# ruff: noqa: E402

import re

import pytest

torch = pytest.importorskip("torch")

from goldsift.curation.export.folder import read_jsonl
from goldsift.curation.student.actions import parse_select, plan_reply, select_reply, without_reasoning
from goldsift.curation.student.prompts import plan_prompt
from goldsift.errors import GoldsiftError
from goldsift.training.attention import GROUPED
from goldsift.training.evaluation.evaluate import evaluate
from goldsift.training.examples import load_examples
from goldsift.training.generation import _generate_padded, generate
from goldsift.training.models import Chat, load_model, load_tokenizer
from goldsift.training.prefixes import Tree, packs, score
from goldsift.training.presets import training_settings
from goldsift.training.sft import IGNORED, packed
from tests.support import INSTRUCTIONS, TOOLS
from tests.training.helpers import Scripted, exported, released_export, template

AS_EXPORTED = {"k": 15, "doc_chars": 200}


@pytest.mark.parametrize("kind", ["chatml", "qwen3", "qwen3_thinking_2507"])
@pytest.mark.parametrize(("reasoning", "thinking"), [("It fits.", True), ("", False), ("", True)])
def test_training_sees_the_tokens_of_inference(qwen, kind, reasoning, thinking):
    tokenizer = load_tokenizer(qwen)
    tokenizer.chat_template = template(kind)
    chat, messages, reply = Chat(tokenizer, thinking), plan_prompt("Hi"), select_reply("wx", reasoning)
    served = tokenizer.apply_chat_template(messages, add_generation_prompt=True, enable_thinking=thinking)
    assert chat.prompt(messages) == served["input_ids"]
    whole = tokenizer.apply_chat_template([*messages, {"role": "assistant", "content": reply}], tokenize=False)
    assert tokenizer.decode(chat.prompt(messages) + chat.completion(reply)) == whole.rstrip()
    assert parse_select(chat.reply(chat.completion(reply))) == ["wx"]


def test_only_completions_are_labelled_and_no_row_is_lost(small_export, qwen):
    chat = Chat(load_tokenizer(qwen), True)
    examples, _ = load_examples(small_export, "sft/train", chat, training_settings("sft", **AS_EXPORTED))
    labels = [row for pack in packed(examples, 300, 0) for row in pack["labels"]]
    trained = [without_reasoning(chat.reply([token for token in row if token != IGNORED])) for row in labels]
    assert sorted(trained) == sorted(row["completion"][0]["content"] for row in small_export.rows("sft/train"))


def trained_on(export, qwen, name="sft/train", **changes):
    chat = Chat(load_tokenizer(qwen), False)
    return chat, *load_examples(export, name, chat, training_settings(name.partition("/")[0], **changes))


@pytest.mark.parametrize("name", ["sft/train", "grpo/train"])
@pytest.mark.parametrize("fixture", ["small_export", "agent_export"])
def test_the_tokens_trained_on_decode_to_the_exported_prompt(request, qwen, fixture, name):
    export = request.getfixturevalue(fixture)
    chat, examples, _ = trained_on(export, qwen, name, **AS_EXPORTED)
    rows = list(export.rows(name))
    assert {row["stage"] for row in rows} == {"plan", "select"}
    for row, example in zip(rows, examples, strict=True):
        system, user = (message["content"] for message in row["prompt"])
        assert f"{system}<|im_end|>\n<|im_start|>user\n{user}<|im_end|>" in chat.tokenizer.decode(example.prompt)
        assert row["stage"] == "plan" or (row["substep"] and f"\nSubstep: {row['substep']}\n" in user)


@pytest.mark.parametrize("shape", [AS_EXPORTED, {"k": 2, "doc_chars": 20}])
@pytest.mark.parametrize("fixture", ["small_export", "agent_export"])
def test_eval_sends_the_prompts_that_were_trained_on(request, qwen, fixture, shape, tmp_path, monkeypatch):
    export = request.getfixturevalue(fixture)
    chat, examples, _ = trained_on(export, qwen, **shape)
    taught = {tuple(example.prompt): example.row["completion"][0]["content"] for example in examples}
    model = Scripted(lambda messages: taught.get(tuple(chat.prompt(messages)), plan_reply([])))
    monkeypatch.setattr("goldsift.training.pipeline.open_chat_model", lambda *_: model)
    evaluate(export, tmp_path, split="train", model="student", k=shape["k"], doc_chars=shape["doc_chars"], gap=False)
    assert set(taught) <= {tuple(chat.prompt(messages)) for messages in model.heard}


def test_a_released_export_is_trained_on_with_its_substeps(qwen, tmp_path):
    export = released_export(tmp_path)
    stored = [row for row in read_jsonl(export.path / "sft/train.jsonl") if row["stage"] == "select"]
    assert stored and not any(row["substep"] for row in stored)
    chat, examples, _ = trained_on(export, qwen, **AS_EXPORTED)
    prompts = [chat.tokenizer.decode(example.prompt) for example in examples if example.row["stage"] == "select"]
    for row, prompt in zip(stored, prompts, strict=True):
        assert re.search(r"\nSubstep: \S.*\nTools:\n", row["prompt"][1]["content"])[0] in prompt


def test_select_reasoning_goes_with_the_text_that_it_cites(qwen, tmp_path):
    export = exported(tmp_path, TOOLS, INSTRUCTIONS, **{"export.reasoning": True})

    def thoughts(**changes):
        chat, examples, counts = trained_on(export, qwen, **changes)
        replies = [(e.row, chat.reply(e.completion)) for e in examples if e.row["stage"] == "select"]
        return [(row, reply.removesuffix(without_reasoning(reply))) for row, reply in replies], counts

    whole, counts = thoughts(**AS_EXPORTED)
    assert all(thought and thought in row["completion"][0]["content"] for row, thought in whole)
    assert "unreasoned" not in counts
    cut, counts = thoughts(doc_chars=10)
    assert not any(thought for _, thought in cut)
    assert counts["unreasoned"] == len(cut) > 0


def test_long_rows_are_trimmed_or_counted(qwen, tmp_path):
    chat = Chat(load_tokenizer(qwen), True)
    wordy = [tool | {"description": f"{tool['description']} It is run by {tool['service']}."} for tool in TOOLS]
    export = exported(tmp_path, wordy, INSTRUCTIONS)

    def load(**changes):
        return load_examples(export, "sft/train", chat, training_settings("sft", doc_chars=0, **changes))

    whole, _ = load()
    lengths = [len(example.prompt + example.completion) for example in whole]
    examples, counts = load(max_length=max(lengths) - 1)
    assert counts["trimmed"] > 0 and counts["used"] == len(whole)
    assert max(len(example.prompt + example.completion) for example in examples) < max(lengths)
    _, counts = load(max_length=min(lengths))
    assert counts["too_long"] > 0 and counts["used"] + counts["too_long"] == len(whole)
    with pytest.raises(GoldsiftError, match="longer than --max-length"):
        load(max_length=5)


def test_a_tree_holds_each_prefix_once():
    sequences = [[1, 2, 3], [1, 2, 4], [5, 2], [6, 7, 8, 9, 10]]
    assert Tree(sequences[:3]).paths == [[0, 1, 2], [0, 1, 3], [4, 5]]
    assert list(packs(sequences, 4)) == [range(2), range(2, 3), range(3, 4)]


@pytest.mark.parametrize("attention", ["sdpa", GROUPED])
def test_scores_equal_those_of_separate_sequences(qwen, attention):
    model, stock = load_model(qwen, attn_implementation=attention), load_model(qwen)
    ids = torch.tensor([[5, 6, 7, 8, 9], [5, 6, 7, 3, 0], [0, 0, 5, 9, 4]])
    scored = torch.tensor([[0, 0, 1, 1, 1], [0, 0, 0, 1, 0], [0, 0, 0, 1, 1]]).bool()
    log_probs, _ = score(model, ids, ids > 0, scored, temperature=0.9)
    for row, wanted, got in zip(ids, scored, log_probs, strict=True):
        tokens = row[row > 0]
        apart = (stock(tokens[None]).logits[0, :-1] / 0.9).log_softmax(-1).gather(1, tokens[1:, None])[:, 0]
        torch.testing.assert_close(got[wanted], apart[wanted[row > 0][1:]])
    assert not log_probs[~scored].any()


@pytest.mark.parametrize("attention", ["sdpa", GROUPED])
def test_decoding_equals_that_of_transformers(qwen, attention):
    model = load_model(qwen)
    prompts = [[5, 6, 7, 8], [5, 6, 9], [11], [5, 6, 7, 8], [20, 21, 22, 23, 24, 25]]
    free = _generate_padded(model, prompts, {1}, 12, 0)
    ends = {free[0][2], free[2][6]}
    expected = _generate_padded(model, prompts, ends, 12, 0)
    assert len(set(map(len, expected))) > 1
    assert generate(load_model(qwen, attn_implementation=attention), prompts, ends, 12) == expected
