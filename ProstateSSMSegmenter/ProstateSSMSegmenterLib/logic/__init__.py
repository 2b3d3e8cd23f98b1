"""What the module does, with or without its panel. No Qt."""
