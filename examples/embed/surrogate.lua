-- The model that simulation.c trains. The host calls `train` and `save`, and provides `model_time`.
-- luacheck: globals train save model_time
---@diagnostic disable: lowercase-global, undefined-global
local dpt = require "dptlua"
local nn = dpt.nn

local args = dpt.cli("Learn a simulation's tendencies", { steps = 2000, lr = 0.01 }):parse()

local model = nn.Sequential {
   nn.Rescale { 0.25, offset = -0.5 },
   nn.Dense { 64 },
   nn.SiLU(),
   nn.Dense { 64 },
   nn.SiLU(),
   nn.Dense { 1 },
   nn.Rescale { 20 },
}
model:initialize { 1, 4 }

local optimizer = dpt.optim.Adam { lr = dpt.schedule.cosine { args.lr } }
optimizer:bind(model, { steps_per_epoch = args.steps, epochs = 1 })

--- One update, on the samples of all ranks. Both tensors are the simulation's own arrays.
---@param stencils dpt.Tensor
---@param tendencies dpt.Tensor
---@return integer steps that remain
function train(stencils, tendencies)
   local loss = ((model(stencils) - tendencies) ^ 2):mean()
   loss:backward()
   optimizer:step()
   if optimizer.steps == 1 or optimizer.steps % 500 == 0 then
      local mean = dpt.dist.allreduce(loss:item(), "mean")
      if dpt.dist.rank() == 0 then
         print(
            ("step %4d  time %5.2f  loss %8.3f"):format(optimizer.steps, model_time():item(), mean)
         )
      end
   end
   return args.steps - optimizer.steps
end

function save()
   model:save "surrogate.h5"
   dpt.dist.barrier() -- rank 0 writes, and all will read
end
