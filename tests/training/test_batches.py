import itertools

import torch

from monai_cylindrical.sampling.labelled_scan import NoAugmentation


def test_each_example_is_the_patch_and_the_labels_at_its_origin(trainer_for):
    batches = trainer_for(recipe={"augmentation": NoAugmentation(), "batch": 100}).batches
    for batch in itertools.islice(batches, 3):
        assert len(batch["image"]) == 100 and len(batch["origin"][:, 0].unique()) > 1
        for patch, labels, (number, *pole) in zip(batch["image"], batch["label"], batch["origin"], strict=True):
            scan = batches.scans[number].labelled
            torch.testing.assert_close(patch, scan.prepared.patches(torch.tensor([pole]))[0])
            assert labels[1, 1, 1] == scan.labels[tuple(pole)]
