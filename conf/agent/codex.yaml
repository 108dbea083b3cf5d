name: codex
provider: openai
model: gpt-5.5
idle_timeout: 1800
