--- `dpt.cli`: the flags of a training script.
local command_line = require "dptlua.command_line"
local communication = require "dptlua.communication"
local core = require "dptlua.core"
local devices = require "dptlua.devices"
local dist = require "dptlua.dist"
local errors = require "dptlua.errors"
local flags = require "dptlua.flags"
local ilsvrc = require "dptlua.data.ilsvrc"
local on_first_rank = require "dptlua.first_rank"
local options = require "dptlua.options"
local standard_flags = require "dptlua.standard_flags"

local EXIT_USAGE = 2
local NAME = "^%a[%w_-]*$"

---@type table<string, dpt.OptionRule>
local DECLARATION = {
   default = { { "a number, a string or a boolean", flags.kind_of }, positional = true },
   help = { "string" },
   choices = { "table" },
   many = { "boolean" },
   aliases = { "list", {} },
}

--- The parsed flags. A flag that was not given and has no default is nil.
---@class dpt.Args: dpt.DataFlags
---@field data? string
---@field synthetic boolean
---@field size? integer
---@field no_augment boolean
---@field epochs? integer
---@field steps? integer
---@field batch? integer over all ranks
---@field lr? number already scaled
---@field lr_scaling "none"|"linear"|"sqrt"
---@field sync_bn boolean
---@field seed integer
---@field deterministic boolean
---@field device string
---@field dtype "f32"|"bf16"
---@field strict_f32 boolean
---@field threads? integer
---@field readers? integer
---@field prefetch? integer
---@field out? string
---@field dry_run boolean
---@field verbose boolean
---@field quiet boolean
---@field [string] any the script's own flags

---@class dpt.FlagDeclaration
---@field [1]? dpt.FlagValue the default
---@field help? string
---@field choices? dpt.FlagValue[]
---@field many? boolean it may be repeated, and gives a list
---@field aliases? string[] other names for a flag that takes a value

---@class dpt.Cli
---@field package spec dpt.CommandSpec
---@field package by_key table<string, dpt.Flag>
---@field package device? fun(args: dpt.Args): string
local Cli = {}
Cli.__index = Cli

local function flag_names(values, what)
   for key in pairs(options.check("cli: " .. what, values, "table")) do
      if type(key) ~= "string" or not key:find(NAME) then
         errors.raise(
            "cli: %s has %s for a key, which cannot name a flag",
            what,
            core.describe(key)
         )
      end
   end
   return options.sorted_keys(values)
end

local function checked_value(flag, value, what)
   local accepted = flags.accept(flag, value)
   if accepted == nil then
      local format = "cli: the %s of %s must be %s, not %s"
      errors.raise(format, what, flag.key, flags.expected(flag), core.describe(value))
   end
   return accepted
end

--- Makes the flag of a key of `defaults`, or adjusts the standard one.
local function declare(self, key, declaration)
   declaration = options.read("cli: " .. key, declaration, DECLARATION)
   local default = declaration.default
   local flag = self.by_key[key]
   if key == "help" then
      errors.raise "cli: --help is built in"
   elseif declaration.many and (flag or default ~= nil) then
      errors.raise("cli: %s cannot be repeated, since it is standard or has a default", key)
   elseif not flag then
      local example = default == nil and (declaration.choices or { "" })[1] or default
      flag = { key = key, kind = flags.kind_of(example) or "string", many = declaration.many }
      self.by_key[key] = flag
      table.insert(self.spec.own, flag)
   end
   for _, choice in ipairs(declaration.choices or {}) do
      checked_value(flag, choice, "choices")
   end
   flag.aliases = flag.aliases or {}
   for _, alias in ipairs(declaration.aliases) do
      if not (type(alias) == "string" and alias:find(NAME)) or flag.kind == "boolean" then
         errors.raise("cli: %s cannot have the alias %s", key, core.describe(alias))
      end
      table.insert(flag.aliases, alias)
   end
   flag.help = declaration.help or flag.help
   flag.choices = declaration.choices or flag.choices
   if default ~= nil then
      self.spec.defaults[key] = checked_value(flag, default, "default")
   end
end

--- argparse would quietly give a name that two flags share to one of them.
---@param spec dpt.CommandSpec
local function check_names(spec)
   local offered = {}
   for _, flag in ipairs(spec.standard) do
      offered[#offered + 1] = command_line.offers(spec, flag) and flag or nil
   end
   table.move(spec.own, 1, #spec.own, #offered + 1, offered)
   local is_taken = { ["--help"] = true }
   for _, flag in ipairs(offered) do
      is_taken[flags.name(flag.key)] = true
   end
   local function take(name, flag, what)
      if is_taken[name] then
         errors.raise("cli: %s cannot have %s, since %s is taken", flag.key, what, name)
      end
      is_taken[name] = true
   end
   for _, flag in ipairs(offered) do
      for _, alias in ipairs(flag.aliases or {}) do
         take(flags.name(alias), flag, ('the alias "%s"'):format(alias))
      end
      local opposite = command_line.opposite(spec, flag)
      if opposite then
         take(opposite, flag, "true for a default")
      end
   end
end

local function check_demo(self, demo)
   local checked = {}
   for _, name in ipairs(flag_names(demo, "demo")) do
      local flag = self.by_key[name:gsub("-", "_")]
      if not flag then
         local hint = core.hint(name, options.sorted_keys(self.by_key))
         errors.raise('cli: demo sets "%s", which is not a flag; %s', name, hint)
      end
      checked[flag.key] = checked_value(flag, demo[name], "demo value")
   end
   return checked
end

local function check_rivals(self, values, what)
   for _, flag in ipairs(self.spec.standard) do
      if flag.rival and values[flag.key] and values[flag.rival] then
         errors.raise("cli: %s may set %s or %s, not both", what, flag.key, flag.rival)
      end
   end
end

--- Later layers win, also over a flag's rival: --batch-per-rank replaces a default `batch`.
local function merge(self, ...)
   local args = {}
   for _, flag in ipairs(self.spec.standard) do
      args[flag.key] = flag.default
   end
   for _, layer in ipairs { ... } do
      for key, value in pairs(layer) do
         local rival = self.by_key[(self.by_key[key] or {}).rival]
         if value and rival then
            args[rival.key] = rival.default
         end
         args[key] = value
      end
   end
   return args
end

local function announce_demo(self, given)
   local words = {}
   for _, key in ipairs(options.sorted_keys(self.spec.demo)) do
      local value = self.spec.demo[key]
      if value and given[key] == nil and not given[self.by_key[key].rival] then
         words[#words + 1] = flags.name(key) .. (value == true and "" or " " .. value)
      end
   end
   local preset = #words > 0 and ": " .. table.concat(words, " ") or ""
   print("No --data was given, so this is the demo on Fashion-MNIST" .. preset)
end

local function resolve(self, given)
   local args = merge(self, self.spec.defaults, given)
   if ilsvrc.is_named(args.data) then
      local configured = on_first_rank("reading " .. args.data, function()
         return ilsvrc.flags(args.data)
      end)
      args = merge(self, self.spec.defaults, configured, given)
   elseif self.spec.demo and not (args.data or args.synthetic) then
      args = merge(self, self.spec.defaults, self.spec.demo, given)
      if dist.rank() == 0 and not args.quiet then
         announce_demo(self, given)
      end
   end
   local ranks = dist.size()
   flags.batches_per_rank[args] = args.batch_per_rank
   if args.batch_per_rank then
      args.batch, args.batch_per_rank = args.batch_per_rank * ranks, nil
   end
   if args.lr then
      args.lr = args.lr * ({ none = 1, linear = ranks, sqrt = math.sqrt(ranks) })[args.lr_scaling]
   end
   args.dtype = args.dtype == "fp32" and "f32" or args.dtype
   return args
end

local function apply(self, args)
   if args.threads then
      core.set_threads(args.threads)
   end
   core.seed(args.seed)
   communication.adopt_flags(args)
   if self.spec.offered and not self.spec.offered.device then
      return
   end
   local arithmetic = { strict_f32 = args.strict_f32, deterministic = args.deterministic }
   local device, note = devices.set(self.device and self.device(args) or args.device, arithmetic)
   if note and dist.rank() == 0 and not args.quiet then
      print((device == "cpu" and "Using %s, since %s" or "Using %s (%s)"):format(device, note))
   end
end

--- If any rank has `text`, the first of them writes it and all exit. A host program gets it as an
--- error instead.
local function exit_on(text, file, status)
   local speaker = dist.allreduce(text and dist.rank() or dist.size(), "min")
   if speaker < dist.size() and core.is_hosted() then
      error(text or ("the flags of rank %d end the script"):format(speaker), 0)
   elseif speaker < dist.size() then
      if speaker == dist.rank() then
         file:write(text, "\n")
         file:flush()
      end
      -- mpirun kills the job as soon as one rank fails, which must not be before the text is out.
      dist.barrier()
      os.exit(status)
   end
end

local function check_words(list)
   for index, word in ipairs(options.check("parse: the list", list, "table")) do
      options.check("parse: word " .. index, word, "string")
   end
end

--- Reads the flags, and applies the threads, the device and the seed. Every rank must call it. It
--- ends the process after --help or wrong usage.
---@param list? string[] the words to read; the script's own by default
---@return dpt.Args args
---@return table<string, any> given only what the words said, as they said it
function Cli:parse(list)
   if getmetatable(self) ~= Cli then
      errors.raise "cli: call parse with a colon, as in dpt.cli(...):parse()"
   end
   local script = rawget(_G, "arg") or {}
   local program = script[0] or "dptlua"
   program = package.loaded["dptlua.commands." .. program] and "dptlua " .. program or program
   -- Without a script, `arg` holds the interpreter's own options.
   local words = list or script[-1] and script or {}
   check_words(words)
   local reading = command_line.read(self.spec, program, words)
   local complaint = reading.complaint
      and ("%s: %s\nUse --help to list the flags."):format(program, reading.complaint)
   exit_on(complaint, io.stderr, EXIT_USAGE)
   exit_on(reading.help, io.stdout, 0)
   local args = resolve(self, reading.values)
   apply(self, args)
   return args, reading.values
end

---@class dpt.CliOptions
---@field demo? table<string, dpt.FlagValue>
---@field arguments? string[] of the words without a flag, as "model", "[model]" or "files..."
---@field standard? string[] the standard flags to offer; all by default
---@field device? fun(args: dpt.Args): string names this rank's device, in place of --device

---@param self dpt.Cli
---@param keys string[]
---@return table<string, true>
local function check_offered(self, keys)
   local offered = {}
   for _, key in ipairs(keys) do
      if not self.by_key[key] then
         local hint = core.hint(tostring(key), options.sorted_keys(self.by_key))
         errors.raise('cli: there is no standard flag "%s"; %s', key, hint)
      end
      offered[key] = true
   end
   return offered
end

--- Declares a script's flags. Each key of `defaults` is a flag of its value's type, or sets the
--- default of a standard one. Without --data or --synthetic, `demo` replaces those defaults.
---@param description string shown by --help
---@param defaults? table<string, dpt.FlagValue|dpt.FlagDeclaration>
---@param extras dpt.CliOptions?
---@return dpt.Cli
local function cli(description, defaults, extras)
   options.check("cli: the description", description, "string")
   extras = options.read("cli", extras, {
      demo = { "table" },
      arguments = { "list", {} },
      standard = { "list" },
      device = { "function" },
   })
   for _, name in ipairs(extras.arguments) do
      options.check("cli: each of arguments", name, "string")
   end
   defaults = defaults or {}
   local spec = { description = description, own = {}, standard = standard_flags(), defaults = {} }
   spec.arguments = extras.arguments
   local self = setmetatable({ spec = spec, by_key = {}, device = extras.device }, Cli)
   for _, flag in ipairs(spec.standard) do
      self.by_key[flag.key] = flag
   end
   spec.offered = extras.standard and check_offered(self, extras.standard)
   for _, name in ipairs(flag_names(defaults, "defaults")) do
      local value = defaults[name]
      declare(self, (name:gsub("-", "_")), type(value) == "table" and value or { value })
   end
   spec.demo = extras.demo and check_demo(self, extras.demo)
   check_names(spec)
   check_rivals(self, spec.defaults, "defaults")
   check_rivals(self, spec.demo or {}, "demo")
   return self
end

return cli
