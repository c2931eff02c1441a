--- A small ResNet, written as a user would write it: it names no device and no type.
local dpt = require "dptlua"
local T = dpt.transforms
local small_resnet = dofile(arg[0]:match "^(.-)[^/]*$" .. "small_resnet.lua")

local args = dpt.cli("Train a small ResNet", { batch = 10, epochs = 2, lr = 0.02 }):parse()
local data = dpt.data.open(args)
local normalize = T.normalize(128, 64)
local train = data:map { T.random_crop(8, { padding = 2 }), T.flip(), normalize }

local model = small_resnet(#data.classes, 0.2)
local optimizer = dpt.optim.SGD { lr = args.lr, momentum = 0.9 }
local run <close> = dpt.run { args = args, model = model, optimizer = optimizer, train = train }
local computed
for _ in run:epochs() do
   for x, y in run:batches() do
      local logits = model(x)
      local loss = dpt.losses.cross_entropy(logits, y)
      loss:backward()
      optimizer:step()
      run:log { loss = loss, accuracy = dpt.metrics.accuracy(logits, y) }
      computed = ("The logits were %s on %s"):format(logits:dtype(), logits:device())
   end
end
run:validate(data:map { normalize })
run:finish()
print(computed)
