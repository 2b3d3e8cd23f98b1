"""What the product says about itself."""

VERSION = "0.3.0"
RESEARCH_NOTICE = "Research software, not a medical device."
