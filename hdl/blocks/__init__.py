"""Hand-written MyHDL blocks, for use in your own designs too."""
