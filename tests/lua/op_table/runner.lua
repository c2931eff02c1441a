--- Holds an op, on any device, to its row of the table in op_cases/.
local array = require "op_table.array"
local bf16 = require "op_table.bf16"
local compare = require "op_table.compare"
local core = require "dptlua.core"
local dpt = require "dptlua"
local expectation = require "op_table.expectation"

---@class Row
---@field name string
---@field call? function the op; `dpt.ops[name]` by default
---@field reference fun(...): Array, table<Array, Array>? the result, and any arguments overwritten
---@field gradient? fun(dy: Array, ...): ... the gradient of each argument, in their order
---@field tolerance number relative; see op_table.compare
---@field floor? number
---@field bf16? Narrowing
---@field is_product? boolean a GPU may compute it in TF32
---@field samples Sample[]
---@field bad Sample[]

local runner = {}

local CPU_THREAD_COUNTS = { 1, 3 }
local EXACT = { tolerance = 0, floor = 0 }
-- Summing the gradients of several uses rounds, even where one use only copies.
local SUM_TOLERANCE = 2e-7

--- One run of a sample, which owns its tensors so that they go back to the pool when it ends.
local Trial = {}
Trial.__index = Trial

local function free(tensor)
   local _ <close> = tensor
end

function Trial:own(tensor)
   self.owned[#self.owned + 1] = tensor
   return tensor
end

function Trial:__close()
   for _, tensor in ipairs(self.owned) do
      free(tensor)
   end
end

function Trial:tensor(source, requires_grad)
   return self:own(array.to_tensor(source, { device = self.device, requires_grad = requires_grad }))
end

--- A result left unwritten could pass on what the previous trial left in the same block.
function Trial:fill_free_blocks_with_nan()
   local blocks = {}
   for _, source in ipairs { self.expected.y, table.unpack(self.expected.arrays) } do
      for _ = 1, 3 do
         blocks[#blocks + 1] = dpt.full(source.shape, 0 / 0, { device = self.device })
      end
   end
   for _, block in ipairs(blocks) do
      free(block)
   end
end

--- `wanted` has the arrays that need gradients as its keys.
local function new_trial(setup, wanted)
   local trial = setmetatable({ owned = {}, leaves = {}, wanted = wanted }, Trial)
   trial.op, trial.device = setup.op, setup.device
   trial.expected, trial.limits = setup.expected, setup.limits
   for _, source in ipairs(trial.expected.arrays) do
      trial.leaves[source] = trial:tensor(source, wanted[source] ~= nil)
   end
   trial:fill_free_blocks_with_nan()
   return trial
end

--- `leaf` in the type in which the op takes `source`. Only f32 tensors can be leaves.
function Trial:operand(source, leaf)
   return self.expected.narrowed[source] and self:own(leaf:to "bf16") or leaf
end

function Trial:call(tensors)
   local function tensor_of(source)
      if not tensors[source] then
         tensors[source] = self:operand(source, self.leaves[source])
      end
      return tensors[source]
   end
   return self:own(self.op(expectation.substitute(self.expected.arguments, array.is, tensor_of)))
end

--- A scalar whose gradient with respect to y is the upstream one.
function Trial:loss(y)
   self.upstream = self.upstream or self:tensor(self.expected.upstream)
   return self:own(self:own(y * self.upstream):sum())
end

--- `operands` are those that gave y.
function Trial:check_forward(y, operands)
   compare("the result", y, self.expected.y, self.limits.result)
   assert(y:device() == self.device, "the result is on another device")
   for position, source in ipairs(self.expected.arrays) do
      local update = self.expected.updates[source]
      local what = ("tensor %d afterwards"):format(position)
      local operand = operands[source]
      operand = self.expected.narrowed[source] and self:own(operand:to "f32") or operand
      compare(what, operand, update or source, update and self.limits.f32 or EXACT)
   end
end

function Trial:check_gradients(gradients, limits)
   for position, source in ipairs(self.expected.arrays) do
      local what, grad = ("the gradient of tensor %d"):format(position), self.leaves[source].grad
      if self.wanted[source] then
         compare(what, grad, gradients[source], limits[source])
      else
         assert(grad == nil, what .. " was not asked for")
      end
   end
end

local function without_gradients(setup)
   local trial <close> = new_trial(setup, {})
   local operands = {}
   local y = trial:call(operands)
   trial:check_forward(y, operands)
   assert(not y.requires_grad, "the result asks for gradients that no input wants")
end

--- Backward may work in place, but not on anything that the script can still see.
local function with_gradients(setup, wanted)
   local trial <close> = new_trial(setup, wanted)
   local operands = {}
   local y = trial:call(operands)
   trial:loss(y):backward()
   trial:check_forward(y, operands)
   trial:check_gradients(setup.expected.gradients, setup.limits.gradients)
end

local function with_every_gradient(setup)
   with_gradients(setup, setup.expected.gradients)
end

local function with_one_gradient_at_a_time(setup)
   local gradients = setup.expected.gradients
   if next(gradients, (next(gradients))) == nil then
      return -- with a single differentiable input, this is with_every_gradient again
   end
   for _, source in ipairs(setup.expected.arrays) do
      if gradients[source] then
         with_gradients(setup, { [source] = true })
      end
   end
end

--- Gradients must add up in leaves, from one backward pass to the next, and in computed tensors
--- whose gradient so far is shared with another, as the input of a residual block has it.
local function with_inputs_used_again(setup)
   local gradients = setup.expected.gradients
   local trial <close> = new_trial(setup, gradients)
   local computed, bystanders, branches = {}, {}, {}
   for source in pairs(gradients) do
      computed[source] = trial:own(trial:operand(source, trial.leaves[source]) * 1)
      bystanders[source] = trial:tensor(source, true)
      branches[source] = trial:own(trial:operand(source, bystanders[source]) * 1)
   end
   local loss = trial:loss(trial:call {}) + trial:loss(trial:call(computed))
   for source, gradient in pairs(gradients) do
      loss = loss + ((computed[source] + branches[source]) * trial:tensor(gradient)):sum()
   end
   loss:backward()
   trial:loss(trial:call {}):backward()
   trial:check_gradients(setup.fourfold.gradients, setup.fourfold.limits)
   for source, gradient in pairs(gradients) do
      local limits = setup.limits.gradients[source]
      compare("the gradient of a bystander", bystanders[source].grad, gradient, limits)
   end
end

--- A sum hands one gradient to both its operands, so the op must not write over what it is handed.
local function beside_another_branch(setup)
   local trial <close> = new_trial(setup, setup.expected.gradients)
   local bystander = trial:tensor(setup.expected.upstream, true)
   local branch = trial:own(bystander:to(setup.expected.y.dtype) * 1)
   trial:loss(trial:own(branch + trial:call {})):backward()
   compare("the gradient of the other branch", bystander.grad, setup.expected.upstream, EXACT)
   trial:check_gradients(setup.expected.gradients, setup.limits.gradients)
end

local FORWARD_WAYS = { { "without gradients", without_gradients } }
local ALL_WAYS = {
   FORWARD_WAYS[1],
   { "with every gradient", with_every_gradient },
   { "with one gradient at a time", with_one_gradient_at_a_time },
   { "with inputs used again", with_inputs_used_again },
   { "beside another branch", beside_another_branch },
}

--- What four uses of the op should add up to.
local function fourfold(gradients, limits)
   local totals, total_limits = {}, {}
   for source, gradient in pairs(gradients) do
      totals[source] = array.map(gradient, function(value)
         return 4 * value
      end)
      local once = limits[source]
      total_limits[source] =
         { tolerance = once.tolerance + SUM_TOLERANCE, floor = once.floor and 4 * once.floor }
   end
   return { gradients = totals, limits = total_limits }
end

local function limits_of(row, sample, expected, least_tolerance)
   local f32 = {
      tolerance = math.max(sample.tolerance or row.tolerance, least_tolerance),
      floor = sample.floor or row.floor,
   }
   local limits = { f32 = f32, result = bf16.result_limits(row, expected, f32), gradients = {} }
   for source in pairs(expected.gradients) do
      limits.gradients[source] = bf16.gradient_limits(expected, source, f32)
   end
   return limits
end

local function op_of(row)
   return row.call or assert(dpt.ops[row.name], "dpt.ops lacks " .. row.name)
end

--- Raises unless the op matches its reference on `sample`, in every way and at every thread count.
---@param row Row
---@param sample Sample
---@param device string
---@param variant { bf16?: integer[], tolerance?: number } which arrays are bf16; a wider tolerance
function runner.check(row, sample, device, variant)
   local expected = expectation.of(row, sample, variant.bf16)
   local setup = { op = op_of(row), device = device, expected = expected }
   local least_tolerance = variant.tolerance or bf16.card_tolerance(row, expected, device)
   setup.limits = limits_of(row, sample, expected, least_tolerance)
   setup.fourfold = fourfold(expected.gradients, setup.limits.gradients)
   for _, threads in ipairs(device == "cpu" and CPU_THREAD_COUNTS or { 1 }) do
      core.set_threads(threads)
      for _, way in ipairs(next(setup.expected.gradients) and ALL_WAYS or FORWARD_WAYS) do
         local ok, message = pcall(way[2], setup)
         if not ok then
            error(("%s, on %d threads: %s"):format(way[1], threads, message), 0)
         end
      end
   end
end

--- Returns the message with which the op refuses `sample`, or nil if it accepts it.
---@return string?
function runner.refusal(row, sample, device)
   local function to_tensor(source)
      return array.to_tensor(source, { device = device })
   end
   local op, arguments = op_of(row), expectation.draw(row, sample)
   arguments = table.pack(expectation.substitute(arguments, array.is, to_tensor))
   local ok, message = pcall(function()
      op(table.unpack(arguments, 1, arguments.n)):totable() -- a device may complain only when read
   end)
   return not ok and message or nil
end

return runner
