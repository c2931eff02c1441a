--- Lets rank 0 go on updating while it validates, and then ends the epoch, with the model as it was
--- when the epoch's last update had been made.
local core = require "dptlua.core"

---@class dpt.Snapshot
---@field private optimizer dpt.Optimizer
---@field private model dpt.Tensor[] the live arrays, as are the next
---@field private slots dpt.Tensor[]
---@field private taken { model: dpt.Tensor[], slots: dpt.Tensor[], counts: dpt.OptimizerState }
---@field private latest { model: dpt.Tensor[], slots: dpt.Tensor[], counts: dpt.OptimizerState }
local Snapshot = {}
Snapshot.__index = Snapshot

---@param tensors dpt.Tensor[]
---@return dpt.Tensor[]
local function copy(tensors)
   local copies = {}
   for index, tensor in ipairs(tensors) do
      copies[index] = core.copy(tensor, "validate", false)
   end
   return copies
end

---@param targets dpt.Tensor[]
---@param sources dpt.Tensor[]
local function assign(targets, sources)
   for index, target in ipairs(targets) do
      target:assign(sources[index])
   end
end

---@param model dpt.Tensor[]
---@param optimizer dpt.Optimizer
---@return dpt.Snapshot
function Snapshot.take(model, optimizer)
   local counts, slots = optimizer:state(), {}
   for index, array in ipairs(counts.arrays) do
      slots[index] = array.tensor
   end
   return setmetatable({
      optimizer = optimizer,
      model = model,
      slots = slots,
      taken = { model = copy(model), slots = copy(slots), counts = counts },
      latest = { model = copy(model) },
   }, Snapshot)
end

--- Calls `body` with the latest weights in the model.
---@param body function
function Snapshot:with_latest(body)
   assign(self.model, self.latest.model)
   body()
   assign(self.latest.model, self.model)
   assign(self.model, self.taken.model)
end

--- Puts the optimizer back too, for the epoch's callbacks and checkpoint.
function Snapshot:rewind()
   self.latest.slots, self.latest.counts = copy(self.slots), self.optimizer:state()
   assign(self.slots, self.taken.slots)
   self.optimizer:restore(self.taken.counts)
end

--- Returns to the latest state. What has been done to the schedule since `rewind` stays.
function Snapshot:catch_up()
   assign(self.model, self.latest.model)
   assign(self.slots, self.latest.slots)
   local counts, latest = self.optimizer:state(), self.latest.counts
   counts.steps, counts.updates =
      counts.steps + latest.steps - self.taken.counts.steps, latest.updates
   self.optimizer:restore(counts)
end

return Snapshot
