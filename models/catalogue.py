"""Each method's name, with its module under `methods`. It stands apart so that the API can list them."""

METHODS = {
    "tracker": "tracker",
    "grid": "grid",
    "tcn": "tcn",
    "cnn1d": "cnn1d",
    "wknn": "wknn",
    "srl-knn": "srl_knn",
    "fnn": "fnn",
    "lstm": "lstm",
    "csp": "csp",
}
FROM_ANCHORS = "anchors"  # it starts from the anchors' places and needs no survey, so it is not compared with those
