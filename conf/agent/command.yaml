name: command
