from kinlasso_plugins.strategies.two_stage import TWO_STAGE

AUTO = TWO_STAGE["offset"]
