"""The prostate-ssm command line: one module per command."""
