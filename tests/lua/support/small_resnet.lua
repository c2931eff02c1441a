--- A ResNet of two blocks, for the specs and for the checks of the bundle.
local nn = require("dptlua").nn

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

---@param classes integer
---@param dropout number?
---@return dpt.Module
return function(classes, dropout)
   local layers = {
      conv(8, 3, 1),
      norm(),
      nn.ReLU(),
      nn.MaxPool { 3, stride = 2, padding = "same" },
      block(8, 1),
      nn.ReLU(),
      block(16, 2),
      nn.ReLU(),
      nn.GlobalAvgPool(),
   }
   layers[#layers + 1] = dropout and nn.Dropout { dropout }
   layers[#layers + 1] = nn.Dense { classes }
   return nn.Sequential(layers)
end
