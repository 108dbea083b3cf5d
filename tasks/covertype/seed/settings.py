def settings() -> dict[str, float | str]:
    return {
        "n_estimators": 50,  # knob: 20..400 log
        "max_depth": 4,  # knob: 2..14
        "learning_rate": 0.1,  # knob: 0.01..1 log
        "min_child_weight": 1.0,  # knob: 0.01..30 log
        "subsample": 1.0,  # knob: 0.4..1
        "colsample_bytree": 1.0,  # knob: 0.3..1
        "reg_lambda": 1.0,  # knob: 0.01..100 log
        "class_balance": 0.0,  # knob: 0.0..1
    }
