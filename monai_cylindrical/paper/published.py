"""What Salehinejad et al. report on their own 20 patients, by the names of our experiments."""

CLASSES = ("background", "left kidney", "right kidney")

# In percent: `CLASSES`, and then the mean as it is printed.
TABLE_1 = {
    "fcn-googlenet": (43.73, 42.17, 40.36, 42.08),
    "fcn-vgg19": (35.93, 34.52, 36.26, 35.57),
    "fcn-vgg19p": (58.93, 54.26, 56.27, 56.48),
    "fcn-googlenet-augmented": (65.82, 60.62, 62.69, 63.04),
    "fcn-vgg19-augmented": (65.20, 62.74, 63.36, 63.76),
    "fcn-vgg19p-augmented": (69.26, 66.83, 67.77, 67.95),
    "clt-alexnet": (92.55, 93.68, 94.42, 93.52),
    "clt-googlenet": (97.80, 98.00, 99.47, 98.40),
}
TABLE_2 = {
    "clt-alexnet": {
        "precision": (0.90, 0.95, 0.97, 0.94),
        "recall": (0.93, 0.94, 0.94, 0.94),
        "f1": (0.91, 0.94, 0.96, 0.94),
    },
    "clt-googlenet": {
        "precision": (0.98, 0.99, 0.99, 0.98),
        "recall": (0.98, 0.98, 0.99, 0.98),
        "f1": (0.98, 0.98, 0.99, 0.98),
    },
}
AUC = {"clt-alexnet": 95.00, "clt-googlenet": 98.66}
