"""Scores XGBoost settings by macro F1 on held-out rows of Covertype."""
