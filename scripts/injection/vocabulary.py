"""Choose the words that the scan knows, and take their meanings from all-MiniLM-L6-v2.

Words of like meaning start with like vectors, which carries what the scan learns to wording that it has not seen.
"""

from collections import Counter, defaultdict

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from burnguard.guards.injection.spelling import KEY_WORDS, SHORT_FORMS
from burnguard.guards.injection.tokens import SPECIAL, kind_of, words_of

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
_SIZE = 12_000
_DIRECTIONS = 96
_COMMONEST_ENGLISH = 7000  # The model numbers its words roughly by how common they are.
_SOURCES_FOR_A_TERM = 12  # A word that the model lacks, such as "llm", must be in so many packages.


def choose(ordinary: list[dict[str, str]], written: list[str]) -> list[str]:
    english = Tokenizer.from_file(hf_hub_download(_ONNX_MODEL, "tokenizer.json")).get_vocab()
    counts, sources = Counter(), defaultdict(set)
    for row in ordinary[::4]:
        words = set(words_of(row["text"]))
        counts.update(dict.fromkeys(words, 6 if row["kind"] == "mail" else 1))
        for word in words:
            sources[word].add(row["source"])
    counts.update({word: 12 for word, number in english.items() if number < _COMMONEST_ENGLISH and word.isalpha()})
    counts.update(dict.fromkeys((word for text in written for word in words_of(text)), 100))
    words = [
        word
        for word in sorted(counts, key=lambda word: (-counts[word], word))
        if word.isascii() and word not in SHORT_FORMS and kind_of(word) in (None, word)
        if word in english or len(sources[word]) >= _SOURCES_FOR_A_TERM
    ]
    return list(dict.fromkeys([*SPECIAL, *KEY_WORDS, "<!--", "-->", *words]))[:_SIZE]


def meanings(tokens: list[str]) -> np.ndarray:
    """What the model makes of each word, which tells its topic, and what it starts from, which tells its form."""
    tokenizer = Tokenizer.from_file(hf_hub_download(_ONNX_MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    session = onnxruntime.InferenceSession(hf_hub_download(_ONNX_MODEL, "onnx/model.onnx"))
    table = load_file(hf_hub_download(MODEL, "model.safetensors"))["embeddings.word_embeddings.weight"]
    topics, forms = [], []
    for start in range(0, len(tokens), 256):
        batch = tokenizer.encode_batch(tokens[start : start + 256])
        ids, mask = np.array([each.ids for each in batch]), np.array([each.attention_mask for each in batch])
        states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        topics.append((states * mask[..., None]).sum(1))
        forms.append((table[ids] * (1 - np.array([each.special_tokens_mask for each in batch]))[..., None]).sum(1))
    return np.hstack([_main_directions(np.concatenate(each)) for each in (topics, forms)])


def _main_directions(vectors: np.ndarray) -> np.ndarray:
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    left, spread, _ = np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
    vectors = (left * np.sqrt(spread))[:, :_DIRECTIONS]
    vectors[: len(SPECIAL)] = 0
    return (vectors / vectors.std()).astype(np.float32)
