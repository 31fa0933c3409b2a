"""Which start suits your data: none, a frozen pretrained network, or a fine-tuned one.

    lscnet ablate --study start --data my-sounds

The variants are compared on inner folds, so that the test folds choose nothing. `--init-from`
replaces `efficientat`.
"""


def get_config() -> dict[str, object]:
    return {
        "variants": {
            "from scratch": {"init_from": None},
            "pretrained, frozen": {"init_from": "pretrained"},
            "pretrained, fine-tuned": {"init_from": "pretrained", "model.tuned_blocks": 17},
        },
        "shared": {"train.validation": True},
    }
