--- Trains a small ResNet or ViT. With SGD and synchronised batch norm, its losses are the same
--- within rounding on any device and number of ranks.
local dpt = require "dptlua"
local nn, T = dpt.nn, dpt.transforms

local defaults = { batch = 16, lr = 0.05, sync_bn = true, vit = false }
local args = dpt.cli("Train a small ResNet, or with --vit a small ViT", defaults):parse()
local train, valid = dpt.data.open(args)
local prepare = { T.normalize(75, 60) }

local function conv(filters, kernel, stride)
   return nn.Conv2d { filters, kernel = kernel, stride = stride, padding = "same" }
end

local function norm()
   return nn.BatchNorm { momentum = 0.5 }
end

local function block(filters, stride)
   return nn.Residual {
      conv(filters, 3, stride),
      norm(),
      nn.ReLU(),
      conv(filters, 3, 1),
      norm(),
      shortcut = stride > 1 and conv(filters, 1, stride) or nil,
   }
end

local model = nn.Sequential {
   conv(8, 3, 1),
   norm(),
   nn.ReLU(),
   nn.MaxPool { 3, stride = 2, padding = "same" },
   block(8, 1),
   nn.ReLU(),
   block(16, 2),
   nn.ReLU(),
   nn.GlobalAvgPool(),
   nn.Dense { #train.classes },
}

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
