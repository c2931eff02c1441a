--- Trains a small ResNet or ViT. With SGD and synchronised batch norm, its losses are the same
--- within rounding on any device and number of ranks.
local dpt = require "dptlua"
local T = dpt.transforms
local small_resnet = dofile(arg[0]:match "^(.-)[^/]*$" .. "../tests/lua/support/small_resnet.lua")

local defaults = { batch = 16, lr = 0.05, sync_bn = true, vit = false }
local args = dpt.cli("Train a small ResNet, or with --vit a small ViT", defaults):parse()
local train, valid = dpt.data.open(args)
local prepare = { T.normalize(75, 60) }

local model = small_resnet(#train.classes)
if args.vit then -- its attention is that of ViT-B/16: 197 tokens, and heads of 64
   table.insert(prepare, 1, T.resize(28))
   model = dpt.models.vit { #train.classes, patch = 2, width = 128, depth = 2, mlp = 128 }
end

local optimizer = dpt.optim.SGD { lr = args.lr, momentum = 0.9 }
local run <close> =
   dpt.run { args = args, model = model, optimizer = optimizer, train = train:map(prepare) }
for _ in run:epochs() do
   for x, y in run:batches() do
      local loss = dpt.losses.cross_entropy(model(x), y)
      loss:backward()
      optimizer:step()
      run:log { loss = loss }
   end
   run:validate(valid and valid:map(prepare))
end
run:finish()
