--- Learning-rate schedules: functions from the position in training to a rate. Wherever one takes a
--- rate, it takes another schedule too.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local options = require "dptlua.options"

local schedule = {}

---@alias dpt.Rate number|dpt.Schedule

---@type dpt.OptionRule
local RATE = { "rate", required = true, positional = true }

---@param rate dpt.Rate
---@param position dpt.Position
---@return number
local function rate_at(rate, position)
   return type(rate) == "function" and rate(position) or rate --[[@as number]]
end

---@param what string
---@param length integer?
---@return integer length
local function known(what, length)
   if not length then
      local text = "%s needs the length of the training: use dpt.run, or "
         .. "optimizer:bind(model, { steps_per_epoch = ..., epochs = ... })"
      errors.raise(text, what)
   end
   return length --[[@as integer]]
end

--- The length of a warm-up in steps, from one of two options.
---@param what string
---@param settings table<string, any>
---@param prefix string of the options' names
---@return fun(position: dpt.Position): integer
local function warmup_length(what, settings, prefix)
   local epochs, steps = settings[prefix .. "epochs"], settings[prefix .. "steps"]
   if epochs and steps then
      errors.raise("%s: give %sepochs or %ssteps, not both", what, prefix, prefix)
   end
   return function(position)
      return epochs and math.floor(epochs * known(what, position.steps_per_epoch) + 0.5)
         or steps
         or 0
   end
end

--- The same rate at every step.
---@param given { [1]: dpt.Rate }
---@return dpt.Schedule
function schedule.constant(given)
   local rate = options.read("schedule.constant", given, { rate = RATE }).rate
   return function(position)
      return rate_at(rate, position)
   end
end

--- Multiplies by the number of ranks, or by its square root.
---@param given { [1]: dpt.Rate, scaling: "linear"|"sqrt"|"none"? }
---@return dpt.Schedule
function schedule.by_ranks(given)
   local factors = { none = 1, linear = core.size(), sqrt = math.sqrt(core.size()) }
   local settings = options.read("schedule.by_ranks", given, {
      rate = RATE,
      scaling = { options.one_of(options.sorted_keys(factors)), "linear" },
   })
   return function(position)
      return rate_at(settings.rate, position) * factors[settings.scaling]
   end
end

--- A straight line from `from`, which meets the rate at the warm-up's last step.
---@param given { [1]: dpt.Rate, epochs: number?, steps: integer?, from: number? }
---@return dpt.Schedule
function schedule.warmup(given)
   local settings = options.read("schedule.warmup", given, {
      rate = RATE,
      epochs = { "nonnegative" },
      steps = { "whole" },
      from = { "nonnegative", 0 },
   })
   if not (settings.epochs or settings.steps) then
      errors.raise "schedule.warmup: give its length in epochs or steps"
   end
   local length_at = warmup_length("schedule.warmup", settings, "")
   return function(position)
      local rate, length = rate_at(settings.rate, position), length_at(position)
      return position.step < length
            and settings.from + (rate - settings.from) * position.step / length
         or rate
   end
end

--- A linear warm-up that reaches the peak at its last step, then half a cosine down to `final`.
---@param given { [1]: dpt.Rate, final: number?, warmup_epochs: number?, warmup_steps: integer? }
---@return dpt.Schedule
function schedule.cosine(given)
   local what = "schedule.cosine"
   local settings = options.read(what, given, {
      rate = RATE,
      final = { "nonnegative", 0 },
      warmup_epochs = { "nonnegative" },
      warmup_steps = { "whole" },
   })
   local length_at = warmup_length(what, settings, "warmup_")
   return function(position)
      local total, warmup = known(what, position.total_steps), length_at(position)
      local peak = rate_at(settings.rate, position)
      if position.step <= warmup then
         return peak * position.step / warmup
      end
      local progress = (position.step - 1 - warmup) / math.max(total - warmup, 1)
      local height = (1 + math.cos(math.pi * math.min(progress, 1))) / 2
      return settings.final + (peak - settings.final) * height
   end
end

--- A schedule that starts at its rate and ends at `final`.
---@param what string
---@param given table
---@param final dpt.OptionRule
---@param blend fun(first: number, last: number, progress: number): number
---@return dpt.Schedule
local function decay(what, given, final, blend)
   local settings =
      options.read(what, given, { rate = RATE, final = final, staircase = { "boolean", true } })
   return function(position)
      local unit = settings.staircase and known(what, position.steps_per_epoch) or 1
      local last = math.max(known(what, position.total_steps) // unit - 1, 1)
      local progress = math.min((position.step - 1) // unit / last, 1)
      return blend(rate_at(settings.rate, position), settings.final, progress)
   end
end

--- Falls by the same amount each epoch or, without `staircase`, each step.
---@param given { [1]: dpt.Rate, final: number?, staircase: boolean? }
---@return dpt.Schedule
function schedule.linear(given)
   return decay("schedule.linear", given, { "nonnegative", 0 }, function(first, last, progress)
      return last + (first - last) * (1 - progress)
   end)
end

--- Falls by the same factor each epoch or, without `staircase`, each step.
---@param given { [1]: dpt.Rate, final: number, staircase: boolean? }
---@return dpt.Schedule
function schedule.exponential(given)
   local final = { "positive", required = true }
   return decay("schedule.exponential", given, final, function(first, last, progress)
      return first ^ (1 - progress) * last ^ progress
   end)
end

--- Multiplies by `factor` once each of the numbers of epochs is done.
---@param given { [1]: dpt.Rate, epochs: number[], factor: number? }
---@return dpt.Schedule
function schedule.steps(given)
   local what = "schedule.steps"
   local settings = options.read(what, given, {
      rate = RATE,
      epochs = { "list", required = true },
      factor = { "nonnegative", 0.1 },
   })
   for index, epochs in ipairs(settings.epochs) do
      options.check(("%s: epochs[%d]"):format(what, index), epochs, "nonnegative")
   end
   return function(position)
      local rate = rate_at(settings.rate, position)
      local done = (position.step - 1) / known(what, position.steps_per_epoch)
      for _, epochs in ipairs(settings.epochs) do
         rate = done >= epochs and rate * settings.factor or rate
      end
      return rate
   end
end

---@class dpt.SchedulePiece
---@field multiplier number|fun(epochs_done: number, position: dpt.Position): number
---@field start_epoch? number it applies once this many epochs are done
---@field end_epoch? number and until this many are
---@field staircase? boolean a function is given whole epochs

---@param what string
---@param given dpt.SchedulePiece
---@return dpt.SchedulePiece
local function read_piece(what, given)
   local piece = options.read(what, given, {
      multiplier = { "rate", required = true },
      start_epoch = { "nonnegative", 0 },
      end_epoch = { "nonnegative", math.huge },
      staircase = { "boolean", true },
   })
   if piece.end_epoch <= piece.start_epoch then
      errors.raise("%s: end_epoch must be above start_epoch", what)
   end
   return piece
end

--- The piece that covers the latest step up to this one, and that step, from 0.
---@param pieces dpt.SchedulePiece[]
---@param step integer from 0
---@param per_epoch integer
---@return dpt.SchedulePiece?
---@return number
local function latest_piece(pieces, step, per_epoch)
   local found, found_at = nil, -1
   for _, piece in ipairs(pieces) do
      local at = math.min(step, math.ceil(piece.end_epoch * per_epoch) - 1)
      if at >= piece.start_epoch * per_epoch and at >= found_at then
         found, found_at = piece, at
      end
   end
   return found, found_at
end

--- Multiplies the rate within ranges of epochs. Pieces do not compound, a later one wins an
--- overlap, and a gap keeps the last multiplier.
---@param given { [1]: dpt.Rate, pieces: dpt.SchedulePiece[] }
---@return dpt.Schedule
function schedule.piecewise(given)
   local what = "schedule.piecewise"
   local settings = options.read(what, given, { rate = RATE, pieces = { "list", required = true } })
   local pieces = {}
   for index, piece in ipairs(settings.pieces) do
      pieces[index] = read_piece(("%s: pieces[%d]"):format(what, index), piece)
   end
   return function(position)
      local per_epoch = known(what, position.steps_per_epoch)
      local piece, step = latest_piece(pieces, position.step - 1, per_epoch)
      local multiplier = piece and piece.multiplier or 1
      if piece and type(multiplier) == "function" then
         multiplier =
            multiplier(piece.staircase and step // per_epoch or step / per_epoch, position)
      end
      return rate_at(settings.rate, position) * multiplier
   end
end

return schedule
