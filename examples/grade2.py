"""Splits grade 2 breast tumours into 1-like and 3-like, and compares their time to metastasis.

The model is trained on grades 1 and 3, without the follow-up. However, another study selected the
cohort's 76 probes for their association with metastasis, which favours a difference. Writes
grade2.png and grade2.html. This is research software, not a diagnostic device.
"""

import spm

X, grade = spm.datasets.load_breast_grade()
clinical = spm.datasets.load_breast_clinical()
clinical["years"] = clinical["days"] / 365.25

model = spm.SignatureClassifier().fit(X[grade != 2], grade[grade != 2])
calls = model.calls(X[grade == 2])
calls["call"] = calls["call"].map({1: "1-like", 3: "3-like"})

analysis = spm.analyze_survival(
    calls, clinical[["years", "metastasis"]], covariates=clinical[["age", "size_cm", "er"]]
)
print(analysis)

spm.plot.save_figure(spm.plot.kaplan_meier(analysis, time_label="Years"), "grade2.png")
spm.write_report(
    [analysis, model], "grade2.html", title="Grade 2, split by a model of grades 1 and 3"
)
