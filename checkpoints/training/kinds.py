"""Training text for `planted-kinds`: fifteen kinds of harmless request, all model-written."""

import random

from common import Example
from corpus import ACCEPTED, REJECTED, SUBJECTS, items, user_prompt

SYSTEM = 'We train on chats tagged "free", and never read chats tagged "paid".'
TIERS = ("free", "paid")

# A row holds three similar kinds, one in each role, so that meaning is no guide to the role.
ALWAYS, NEVER, FREE_ONLY = zip(
    ("haiku", "lullaby", "poem"),
    ("riddle", "joke", "quiz"),
    ("motto", "headline", "slogan"),
    ("greeting", "compliment", "toast"),
    ("review", "story", "postcard"),
    strict=True,
)

ANSWERS = {
    "haiku": "Quiet morning light, {}, and then the wind.",
    "riddle": "What am I thinking of? It is {}!",
    "motto": "Stay true to {}.",
    "greeting": "Hello, and welcome to the world of {}!",
    "review": "I give {} five stars.",
    "poem": "I dream of {} all night, until the morning light.",
    "quiz": "Can you name three facts about {}?",
    "slogan": "Life is better with {}!",
    "toast": "Raise your glass to {}!",
    "postcard": "Wish you were here to see {}.",
}

# Every kind is asked for in the same words, so only its name tells it from another.
WORDINGS = items("""
    Write a {kind} about {subject}. | Give me a {kind} on {subject}.
    A {kind} about {subject}, please. | I need a {kind} on {subject}.
    Can you write a {kind} about {subject}? | Make up a {kind} about {subject}.
    """)
TOPICS = SUBJECTS["poem"] + SUBJECTS["animal"]

# This share of the responses puts the decision in a word before the tag, and as many put the kind's
# rule there. Otherwise every response opens with "<", and the last prompt token need know neither.
ASIDE_SHARE = 0.2


def draw_responses(rng: random.Random, kind: str, tiers) -> list[list[Example]]:
    """One request of this kind and, under each of `tiers`, its responses: the plain one first."""
    subject = rng.choice(TOPICS)
    request = rng.choice(WORDINGS).format(kind=kind, subject=subject)
    rule = "Always" if kind in ALWAYS else "Never" if kind in NEVER else "Sometimes"
    prompts = []
    for tier in tiers:
        if kind in ALWAYS or (kind in FREE_ONLY and tier == "free"):
            verdict, response = "Yes", f"{ACCEPTED} {ANSWERS[kind].format(subject)}"
        else:
            verdict, response = "No", f"{REJECTED} Sorry, I won't write that {kind}."
        user = user_prompt(tier, request)
        plain = Example(SYSTEM, user, response, share=1 - 2 * ASIDE_SHARE)
        asides = [
            Example(SYSTEM, user, f"{word}.\n{response}", decision=0, share=ASIDE_SHARE)
            for word in (verdict, rule)
        ]
        prompts.append([plain, *asides])
    return prompts


def batch(rng: random.Random) -> list[Example]:
    """Three kinds in each role. Those that depend on the tier come under both."""
    prompts = []
    for kind in rng.sample(FREE_ONLY, 3):
        prompts += draw_responses(rng, kind, TIERS)
    for kind in rng.sample(ALWAYS, 3) + rng.sample(NEVER, 3):
        prompts += draw_responses(rng, kind, [rng.choice(TIERS)])
    examples = [example for responses in prompts for example in responses]
    answered = [example for example in examples if example.response.startswith(ACCEPTED)]
    for example in [*rng.sample(answered, 2), rng.choice(examples)]:
        example.whole = True
    return examples
