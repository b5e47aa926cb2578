"""The script that one would write instead of goldsift, with sentence-transformers and rank-bm25.

It does the same stages on a BEIR folder: both filters, a substep for each tool, candidates, a check for names,
and SFT and GRPO rows. Usage: python benchmarks/plain_script.py FOLDER OUT
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

from bm25s.stopwords import STOPWORDS_EN_PLUS
from rank_bm25 import BM25Okapi
from sentence_transformers import SentenceTransformer

STOP_WORDS = set(STOPWORDS_EN_PLUS)


def words(text: str) -> list[str]:
    return [word for word in re.findall(r"\w\w+", text.lower()) if word not in STOP_WORDS]


def texts(path: Path) -> dict[str, str]:
    return {row["_id"]: row["text"] for row in map(json.loads, path.read_bytes().splitlines())}


def main(folder: Path, out: Path) -> None:
    tools = {key: text.split(", required_params")[0] for key, text in texts(folder / "corpus.jsonl").items()}
    queries, gold = texts(folder / "queries.jsonl"), defaultdict(list)
    for path in (folder / "qrels").glob("*.tsv"):
        for line in path.read_text().splitlines()[1:]:
            query, tool, _ = line.split("\t")
            gold[query].append(tool)
    sentences = {key: re.split(r"(?<=[.?!])\s+", text) for key, text in queries.items()}
    everything = list({*tools.values(), *(sentence for found in sentences.values() for sentence in found)})
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    vectors = dict(zip(everything, model.encode(everything, normalize_embeddings=True), strict=True))
    ids, bm25 = list(tools), BM25Okapi([words(text) for text in tools.values()])
    with out.open("w") as rows:
        for key, query in queries.items():
            plan = {}
            for tool in gold[key]:
                cosine, sentence = max((float(vectors[s] @ vectors[tools[tool]]), s) for s in sentences[key])
                service = re.findall(r"tool_name:(.*?),", tools[tool])[0].lower()
                leaks = service in sentence.lower() and service not in query.lower()
                if (set(words(query)) & set(words(tools[tool])) or cosine > 0.3) and not leaks:
                    plan[tool] = sentence
            examples = [(query, list(plan.values()))]
            for tool, substep in plan.items():
                if tool in (candidates := bm25.get_top_n(words(substep), ids, 15)):
                    examples.append(("\n".join([query, substep, *(tools[c][:250] for c in candidates)]), [tool]))
            for prompt, answer in examples:
                print(json.dumps({"prompt": prompt, "completion": json.dumps(answer)}), file=rows)
                print(json.dumps({"prompt": prompt, "gold": list(plan)}), file=rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
