--- Ready-made networks. They are built from the library's containers alone, so their files load
--- without a script.
local cnn = require "dptlua.models.cnn"
local resnet = require "dptlua.models.resnet"

return {
   cnn = cnn.cnn,
   cnn5 = cnn.cnn5,
   resnet_small = resnet.resnet_small,
   resnet18 = resnet.resnet18,
   resnet34 = resnet.resnet34,
   resnet50 = resnet.resnet50,
   vit = require "dptlua.models.vit",
}
