"""The steps of `segment`: choosing pixels, sampling them, making a model, and labelling."""
