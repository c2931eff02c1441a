--- For specs on the stand-in GPU, whose settings tests/cuda/stand_ins/README.md lists.
local files = require "support.files"
local process = require "support.process"

local stand_in = {}

--- Opens a script that computes on the card. `expect` holds a tensor to a number or a CPU tensor.
stand_in.PRELUDE = [[
   local dpt = require "dptlua"
   dpt.set_device("cuda", { strict_f32 = true })
   local rank = dpt.dist.rank()
   local function expect(value, tensor)
      local gap = (tensor:to "cpu" - value):abs():max():item()
      assert(gap < 1e-5, ("off by %g"):format(gap))
   end
]]

--- Options for two ranks, each with a card of its own unless `env` says otherwise.
---@param env? table<string, string>
---@return support.Options
function stand_in.two_ranks(env)
   env = env or {}
   env.STAND_IN_CARDS = env.STAND_IN_CARDS or "2"
   return { ranks = 2, env = env }
end

--- Turns the trace on in `options`.
---@param options support.Options
---@return fun(event: string): integer count how often it has happened, over all processes
function stand_in.trace(options)
   local folder = files.temp_folder()
   options.env = options.env or {}
   options.env.STAND_IN_TRACE = folder .. "/trace"
   return function(event)
      local count = 0
      for _, name in ipairs(files.list(folder)) do
         for line in io.lines(folder .. "/" .. name) do
            count = count + (line:match "^%S+" == event and 1 or 0)
         end
      end
      return count
   end
end

--- Asserts that a program ended as a failed run does, with each plain text in its message.
---@param result support.Result
---@param ... string
function stand_in.failed(result, ...)
   if result.status ~= 1 then
      error(("exit status %d:\n%s%s"):format(result.status, result.stdout, result.stderr), 2)
   end
   for _, text in ipairs { ... } do
      if process.count(result.stderr, text) == 0 then
         error(("expected %q in: %s"):format(text, result.stderr), 2)
      end
   end
end

return stand_in
