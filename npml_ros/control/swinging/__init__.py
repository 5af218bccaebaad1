"""Learning and steering a tool that swings or springs: the setting `swinging_tool`."""
