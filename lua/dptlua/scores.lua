--- A loss and metrics as users give them: by name, as functions, or with options.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local losses = require "dptlua.losses"
local metrics = require "dptlua.metrics"
local options = require "dptlua.options"
local scope = require "dptlua.scope"

local scores = {}

---@alias dpt.ScoreFunction fun(output: any, targets: any): dpt.Tensor|number

---@class dpt.ScoreOptions
---@field loss? string|table|dpt.ScoreFunction a table is a name and then the loss's options
---@field metrics? table names, and functions under names of your own

---@class dpt.Scores
---@field loss dpt.ScoreFunction
---@field plain_loss dpt.ScoreFunction without class weights, which are for training alone
---@field metrics table<string, dpt.ScoreFunction>
---@field description dpt.ScoreOptions as much as is plain data

---@type table<string, dpt.OptionRule>
scores.RULES = {
   loss = {
      {
         "a name, a function, or a table of a name and options",
         function(value)
            return type(value) == "string" or type(value) == "table" or type(value) == "function"
         end,
      },
   },
   metrics = { "table" },
}

--- Keras's names.
local ALIASES = {
   categorical_crossentropy = "cross_entropy",
   sparse_categorical_crossentropy = "cross_entropy",
   binary_crossentropy = "binary_cross_entropy",
   mean_squared_error = "mse",
   acc = "accuracy",
   categorical_accuracy = "accuracy",
   sparse_categorical_accuracy = "accuracy",
}
local TOP_FIVE = { top_k_categorical_accuracy = 5, sparse_top_k_categorical_accuracy = 5 }

---@param what string
---@param name string
---@param known string[]
local function refuse(what, name, known)
   errors.raise('%s "%s"; %s', what, name, core.hint(name, known))
end

---@param what string
---@param given string|table
---@param left_out string? an option
---@return dpt.ScoreFunction
---@return table description
local function named_loss(what, given, left_out)
   local settings = {}
   for key, value in pairs(type(given) == "table" and given or { given }) do
      settings[key] = key ~= left_out and value or nil
   end
   local name = options.check(what .. ": the loss's name", settings[1] or settings.name, "string")
   local compute = losses[ALIASES[name] or name]
   if not compute then
      local known = {
         "binary_crossentropy",
         "categorical_crossentropy",
         table.unpack(options.sorted_keys(losses)),
      }
      refuse(what .. ": unknown loss", name, known)
   end
   settings[1], settings.name = nil, nil
   local function loss(output, targets)
      return compute(output, targets, next(settings) and settings or nil)
   end
   return loss, options.merge({ name = ALIASES[name] or name }, settings)
end

---@param what string
---@param name string
---@param of_probabilities boolean? the loss says that the output holds those
---@return string name in the logs
---@return dpt.ScoreFunction
local function named_metric(what, name, of_probabilities)
   local k = TOP_FIVE[name] or math.tointeger(name:match "^top_([1-9]%d*)$")
   if k then
      return name,
         function(output, targets)
            return metrics.top_k(output, targets, k)
         end
   end
   local key = ALIASES[name] or name
   local compute = key == "mse" and losses.mse or key ~= "top_k" and metrics[key]
   if not compute then
      local known = { "accuracy", "binary_accuracy", "mse", "top_5", "top_k_categorical_accuracy" }
      refuse(what .. ": unknown metric", name, known)
   end
   if of_probabilities and key:find "accuracy$" then
      return key,
         function(output, targets)
            local is_binary = key == "binary_accuracy" or output:size(-1) == 1
            return is_binary and metrics.binary_accuracy(output, targets, { probabilities = true })
               or metrics.accuracy(output, targets)
         end
   end
   return key, compute --[[@as function]]
end

--- Extends a built-in score to a model with a list of outputs, each with its own targets.
---@param compute dpt.ScoreFunction
---@param averages boolean? or else it is their sum
---@return dpt.ScoreFunction
local function over_outputs(compute, averages)
   return function(output, targets)
      if type(output) ~= "table" or not core.is_tensor(output[1]) then
         return compute(output, targets)
      elseif type(targets) ~= "table" or #targets ~= #output then
         local found = type(targets) == "table" and #targets or targets and 1 or 0
         errors.raise("the model has %d outputs, but the data has targets for %d", #output, found)
      end
      local sum = compute(output[1], targets[1])
      for index = 2, #output do
         sum = sum + compute(output[index], targets[index])
      end
      return averages and sum / #output or sum
   end
end

--- The defaults are cross-entropy and, with a loss for classes, accuracy.
---@param what string
---@param given dpt.ScoreOptions
---@return dpt.Scores
function scores.read(what, given)
   local loss = given.loss or "cross_entropy"
   local chosen = { metrics = {}, description = { metrics = {} }, loss = loss, plain_loss = loss }
   if type(loss) ~= "function" then
      local plain_loss, description = named_loss(what, loss, "class_weights")
      chosen.loss = over_outputs((named_loss(what, loss)))
      chosen.plain_loss, chosen.description.loss = over_outputs(plain_loss), description
   end
   local is_regression = chosen.description.loss and chosen.description.loss.name == "mse"
   for key, value in pairs(given.metrics or is_regression and {} or { "accuracy" }) do
      local name, compute = key, value ---@type any, any
      if math.type(key) == "integer" and type(value) == "string" then
         name, compute = named_metric(what, value, type(loss) == "table" and loss.probabilities)
         compute = over_outputs(compute, true)
         table.insert(chosen.description.metrics, name)
      elseif
         type(key) ~= "string"
         or type(value) ~= "function"
         or key == "loss"
         or key == "count"
      then
         local text = '%s: metrics takes names and named functions, as in { "acc", mine = f }; '
            .. "loss and count are taken"
         errors.raise(text, what)
      end
      chosen.metrics[name] = compute
   end
   table.sort(chosen.description.metrics)
   return chosen
end

--- The loss and each metric of one batch.
---@param chosen dpt.Scores
---@param loss dpt.Tensor|number
---@param output any
---@param targets any
---@return table<string, dpt.Tensor|number>
function scores.measure(chosen, loss, output, targets)
   local _ <close> = scope.switch(core.set_recording, false)
   local values = { loss = loss }
   for _, name in ipairs(options.sorted_keys(chosen.metrics)) do
      values[name] = chosen.metrics[name](output, targets)
      if values[name] == nil then
         errors.raise('the metric "%s" returned nothing', name)
      end
   end
   return values
end

return scores
