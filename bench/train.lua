--- Trains one of `dpt.models` with Adam, for the jobs that no example runs as it is:
---    dptlua bench/train.lua --model resnet50 --synthetic --size 224 --batch 16 --steps 4
local dpt = require "dptlua"

local args = dpt.cli("Train a ready-made model", {
   model = { "cnn", choices = { "cnn", "cnn5", "resnet50" } },
   size = 32,
   batch = 64,
   epochs = 1,
   lr = 1e-3,
}):parse()

local train = dpt.data.open(args)
dpt.fit {
   args = args,
   model = dpt.models[args.model] { #train.classes },
   train = train:map { dpt.transforms.resize(args.size), dpt.transforms.scale(1 / 255) },
   optimizer = dpt.optim.Adam { lr = args.lr },
}
