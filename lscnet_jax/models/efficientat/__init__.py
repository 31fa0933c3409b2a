"""EfficientAT's MobileNetV3, pretrained on AudioSet.

F. Schmid, K. Koutini and G. Widmer, "Efficient Large-Scale Audio Tagging via Transformer-to-CNN
Knowledge Distillation", ICASSP 2023. Their weights are under the MIT licence.
"""
