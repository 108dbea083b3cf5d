name: claude
provider: anthropic
model: claude-opus-5-5
idle_timeout: 1800
