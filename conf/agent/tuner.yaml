name: tuner
