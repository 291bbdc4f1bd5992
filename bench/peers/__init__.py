"""The other engines that the benchmark times. Each gets the weights of the model that Transformers has loaded."""
