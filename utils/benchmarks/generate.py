"""Generates text with a language model that qopt has compiled, with its KV cache."""

import argparse
import sys
import time
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from decoder import SMOLLM2, compile_decoder, generate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", nargs="*", default=["What is the capital of France?"])
    parser.add_argument("--model", default=SMOLLM2, help="a chat model's name or folder")
    parser.add_argument("--recipe", default="int8-dynamic")
    parser.add_argument("--length", type=int, default=512, help="tokens that the cache holds")
    arguments = parser.parse_args()

    tokenizer: Any = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    example = tokenizer(arguments.questions[0], return_tensors="pt").input_ids
    decoder = compile_decoder(model, arguments.length, arguments.recipe, example)
    for question in arguments.questions:
        decoder.reset()
        chat = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
        room = arguments.length - prompt.input_ids.shape[1]
        if room <= 0:
            sys.exit("error: the question does not fit the cache; raise --length")
        answer, start = [], time.perf_counter()
        for token in generate(decoder, prompt.input_ids, room):
            if token == tokenizer.eos_token_id:
                break
            answer.append(token)
        rate = len(answer) / (time.perf_counter() - start)
        print(f"{question}\n{tokenizer.decode(answer)}\n({rate:.0f} tokens a second)\n")


if __name__ == "__main__":
    main()
