# FCN-VGG-19 from ImageNet weights, laid over paper_fcn.yaml and after paper_fcn_reduced.yaml.
imagenet: hf:timm/vgg19.tv_in1k # or a file
architecture: vgg19
width: 1.0
recipe#initialize: {_target_: monai_cylindrical.paper.ImageNetWeights, source: "@imagenet"}
