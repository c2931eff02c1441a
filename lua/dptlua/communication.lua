--- How this process talks to the other ranks: its patience, and how gradients travel.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local options = require "dptlua.options"

local communication = {}

local MEGABYTE, LEAST_BUCKET_MB, MOST_BUCKET_MB = 1 << 20, 0.001, 4096

---@class dpt.CommunicationOptions
---@field stall_warning? number seconds of a stall before the missing ranks are named; 0 for never
---@field timeout? number seconds of a stall before the job is ended; 0 for never
---@field bucket_mb? number gradients that are summed at a time; 0 for what suits the route
---@field compression? "none"|"bf16"

---@type dpt.CommunicationOptions
local current = {
   stall_warning = 60,
   timeout = core.is_hosted() and 0 or 1800,
   bucket_mb = 0,
   compression = "none",
}

---@type table<string, dpt.OptionRule>
local RULES = {
   stall_warning = { "nonnegative" },
   timeout = { "nonnegative" },
   bucket_mb = { "nonnegative" },
   compression = { options.one_of { "none", "bf16" } },
}

--- Sets how long a job may stall, and how optimizers that are bound afterwards sum gradients. Every
--- rank must give the same. Returns all four settings as they now are.
---@param given dpt.CommunicationOptions?
---@return dpt.CommunicationOptions
function communication.configure(given)
   local settings = options.read("dist.configure", given, RULES)
   for name, value in pairs(current) do
      settings[name] = settings[name] or value
   end
   local size = settings.bucket_mb
   if size ~= 0 and (size < LEAST_BUCKET_MB or size > MOST_BUCKET_MB) then
      errors.raise("bucket_mb must be from 0.001 to %d, not %g", MOST_BUCKET_MB, size)
   end
   for name in pairs(RULES) do
      current[name] = settings[name]
   end
   core.set_patience(settings.stall_warning, settings.timeout)
   core.set_buckets(math.floor(size * MEGABYTE), settings.compression == "bf16")
   return settings
end

---@param args table parsed flags
function communication.adopt_flags(args)
   local given = {}
   for name in pairs(RULES) do
      given[name] = args[name]
   end
   communication.configure(given)
end

return communication
