"""Learning Hodge numbers: the experiments of Erbin, Finotello and Tamaazousti (2022), for either network."""
