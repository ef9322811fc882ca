"""The training and scoring that `SignatureClassifier` and `SurvivalSignature` share."""
