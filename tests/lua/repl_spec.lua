local files = require "support.files"
local process = require "support.process"
local terminal = require "support.terminal"

local CTRL_A, CTRL_C, CTRL_D, UP = "\1", "\3", "\4", "\27[A"

describe("the REPL on a pipe", function()
   local function session(lines)
      return process.succeeded(process.dptlua({ "-i" }, { stdin = table.concat(lines, "\n") }))
   end

   it("prints the values of expressions, and nothing else", function()
      assert.equal(
         "42\n1\tnil\ta\n",
         session({ "x = 6", "", "x * 7 -- why", "1, nil, 'a'" }).stdout
      )
   end)

   it("prints tensors as print does", function()
      local expected = tostring(require("dptlua").tensor { { 1, 2 }, { 3, 4 } })
      assert.equal(expected .. "\n", session({ "dpt.tensor { { 1, 2 }, { 3, 4 } }" }).stdout)
   end)

   it("joins the lines of unfinished statements and expressions", function()
      local result = session {
         "function twice(n)",
         "   return 2 * n -- a comment must not swallow the next line",
         "end",
         "twice(",
         "4)",
         "1 +",
         "2",
         "[[a",
         "b]]",
      }
      assert.equal("8\n3\na\nb\n", result.stdout)
      assert.equal("", result.stderr)
   end)

   it("takes any kind of line end, and a byte-order mark", function()
      for _, ending in ipairs { "\r\n", "\r" } do
         local text = ("\u{FEFF}1 + 1\n\n#[[a\n\nb]]\n3\n"):gsub("\n", ending)
         assert.equal("2\n4\n3\n", session({ text }).stdout)
      end
   end)

   it("goes on after every kind of error", function()
      local faults = {
         ["x = = 1"] = "unexpected symbol",
         ["error {}"] = "a table value",
         ["dpt.zeros { -1 }"] = "stdin:1: ",
         ["dpt.zeros { 1 << 30, 1 << 20 }"] = "stdin:1: ",
         ["setmetatable({}, { __tostring = function() error 'shy' end })"] = "shy",
         ["function f() return 1 + f() end f()"] = "stack overflow",
      }
      for line, message in pairs(faults) do
         local result = session { "kept = 5", line, "kept" }
         assert.equal("5\n", result.stdout)
         assert.matches(message, result.stderr, 1, true)
      end
   end)

   it("reports an entry that the input leaves unfinished", function()
      assert.matches("'end' expected", session({ "if true then" }).stderr)
   end)

   it("sees the globals of the script before it", function()
      local script = files.write(files.temp_folder() .. "/s.lua", "answer = 42")
      local result = process.dptlua({ "-i", script }, { stdin = "answer, dpt.ones{2}:numel()\n" })
      assert.equal("42\t2\n", result.stdout)
   end)

   it("outlives entries that reuse the names of Lua's own globals", function()
      local result =
         session { "io, table, load, tostring, type = dpt.io, 1, dpt.load", "table + 1" }
      assert.equal("2\n", result.stdout)
   end)

   it("records gradients again after an entry that was cut short with that off", function()
      local result = session {
         "require 'dptlua.core'.set_recording(false) error 'interrupted'",
         "(dpt.ones({ 1 }, { requires_grad = true }) * 2).requires_grad",
      }
      assert.equal("true\n", result.stdout)
   end)

   it("tells the library when it is evaluating an entry", function()
      local ask = "require 'dptlua.core'.is_interactive()"
      local result = process.dptlua({ "-i", "-e", ("print(%s)"):format(ask) }, { stdin = ask })
      assert.equal("false\ntrue\n", result.stdout)
   end)

   it("reads the reference only when help is called", function()
      local ask = "package.loaded['dptlua.help.catalog'] ~= nil"
      local output = session({ ask, "help(dpt.ones)", ask }).stdout
      assert.matches("^false\ndpt%.ones%(shape.*tensor of ones.*\ntrue\n$", output)
   end)

   it("keeps no history", function()
      local home = files.temp_folder()
      process.succeeded(process.dptlua({ "-i" }, { stdin = "1\n", env = { HOME = home } }))
      assert.same({}, files.list(home))
   end)
end)

describe("the REPL on a terminal", function()
   local function leave(repl)
      repl:answer(CTRL_D)
      assert.equal(0, repl:wait())
   end

   it("opens with no arguments, edits lines and prompts for more", function()
      local repl <close> = terminal.open({}, files.temp_folder())
      repl:answer("00 + 11" .. CTRL_A .. "2\n")
      repl:expect "211\r\n"
      repl:answer "math.max(300,\n"
      repl:expect "\n>>"
      repl:type "4 * 100)\n"
      repl:expect "400\r\n"
      repl:answer "#'é' * 111\n"
      repl:expect "222\r\n"
      leave(repl)
   end)

   it("recalls the lines of an earlier run, even one that ended in os.exit", function()
      local home = files.temp_folder()
      local first <close> = terminal.open({}, home)
      first:answer "111 * 3\n"
      first:expect "333"
      first:answer "os.exit(5)\n"
      assert.equal(5, first:wait())

      local second <close> = terminal.open({}, home)
      second:answer(UP .. UP .. "\n")
      second:expect "333\r\n"
      leave(second)
   end)

   it("drops the entry on Ctrl-C at a prompt", function()
      local repl <close> = terminal.open({}, files.temp_folder())
      repl:answer "for i = 1, 2 do\n"
      repl:answer "half a line"
      repl:expect "half a line"
      os.execute "sleep 0.5" -- libedit misses a signal that comes before it reads again
      repl:type(CTRL_C)
      repl:answer "111 * 4\n"
      repl:expect "444\r\n"
      leave(repl)
   end)

   it("completes names on Tab, and lists those that fit", function()
      local repl <close> = terminal.open({}, files.temp_folder())
      repl:answer "weights = dpt.ze\t { 111, 7 }\n"
      repl:answer "wei\t:nu\t()\n"
      repl:expect "777\r\n"
      repl:answer "weights:arg\t\t"
      repl:expect "argmax  argmin\r\n"
      repl:answer "ax():item() + 888\n"
      repl:expect "888%.?0?\r\n"
      leave(repl)
   end)

   it("interrupts computations on Ctrl-C and keeps its state", function()
      local home = files.temp_folder()
      files.write(
         home .. "/start.lua",
         [[
         dpt = require "dptlua"
         x, kept = dpt.randn { 64, 64 }, 111
         images = dpt.data.from_tensors(dpt.zeros({ 64, 256, 256, 3 }, { dtype = "u8" }))
         loader = images:map({ dpt.transforms.affine { rotation = 9 } }):loader { batch = 16 }
         function started() print "running" end
         function spin() started() while true do end end
         function tidy()
            local deadline = os.clock() + 0.5
            repeat until os.clock() > deadline
            kept = kept * 2
         end
         function fit(epochs)
            return dpt.fit {
               model = dpt.nn.Dense { 64 }, optimizer = dpt.optim.SGD(), loss = "mse",
               train = dpt.data.from_tensors(x, x), epochs = epochs, out = "out", quiet = true,
               no_checkpoint = true, callbacks = { { on_train_begin = started } },
            }
         end]]
      )
      local repl <close> = terminal.open({ "-i", "start.lua" }, home)
      for _, entry in ipairs {
         "spin()",
         "coroutine.wrap(spin)()",
         "while true do pcall(spin) end",
         "local _ <close> = setmetatable({}, { __close = tidy }) spin()",
         "while true do coroutine.resume(coroutine.create(spin)) end",
         "dpt.no_grad(function() started() while true do x:matmul(x) end end)",
         "started() for epoch = 1, 1e6 do for _ in loader:epoch(epoch) do end end",
         "fit(1e6)",
      } do
         repl:answer(entry .. "\n")
         repl:expect "running"
         os.execute "sleep 0.1"
         repl:type(CTRL_C)
         repl:expect "interrupted"
      end
      repl:answer "kept * 3, loader:epoch(1)():size(1), fit(2).epochs\n"
      repl:expect "666%s+16%s+2\r\n"
      leave(repl)
   end)

   it("does not take Ctrl-C for the failure of a tracker", function()
      local home = files.temp_folder()
      files.write(
         home .. "/start.lua",
         [[
         local function spin() print "running" while true do end end
         package.loaded["dptlua.tracking.history"] = {
            open = function() return { step = spin, scalars = function() print(111 * 7) end } end,
         }
         trackers = require("dptlua.tracking").open { folder = ".", config = {}, warn = print }]]
      )
      local repl <close> = terminal.open({ "-i", "start.lua" }, home)
      repl:answer "trackers:step { step = 1 }\n"
      repl:expect "running"
      repl:type(CTRL_C)
      repl:expect "interrupted"
      repl:answer "trackers:scalars(1, {})\n"
      repl:expect "777"
      leave(repl)
   end)

   it("warns before Ctrl-C ends a call that cannot be interrupted", function()
      local repl <close> = terminal.open({}, files.temp_folder())
      repl:answer "print(111 * 5); ('a'):rep(300):find(('a*'):rep(9) .. 'b')\n"
      repl:expect "555"
      os.execute "sleep 0.5"
      repl:type(CTRL_C)
      os.execute "sleep 0.5"
      repl:type(CTRL_C)
      repl:expect "again ends the process"
      repl:type(CTRL_C)
      assert.equal(130, repl:wait())
   end)
end)

describe("completion", function()
   local complete = require "dptlua.repl.completion"
   local dpt = require "dptlua"
   local globals = debug.getregistry()[2]

   after_each(function()
      globals.subject = nil
   end)

   it("follows fields, positions and classes", function()
      globals.subject = { net = dpt.nn.Sequential { dpt.nn.Dense { 2 } }, text = "" }
      globals.subject.net(dpt.ones { 1, 3 }):sum():backward()
      for text, addition in pairs {
         ["print(subj"] = "ect",
         ["'a'..subj"] = "ect",
         ["subject.net:count"] = "_parameters",
         ["subject['net'][1].wei"] = "ght",
         ["subject.net[1].weight.req"] = "uires_grad",
         ["subject.net[1].weight.grad:tot"] = "able",
         ["subject.net[1]:tr"] = "ain",
         ["subject.text:upp"] = "er",
         [""] = "   ",
      } do
         assert.equal(addition, (complete(text)), text)
      end
      for _, text in ipairs { "nothing.he", "f().subject.ne", "1.", "subject[].", "\255." } do
         assert.same({}, { complete(text) }, text)
      end
   end)

   it("runs no metamethod, and survives a cycle of classes", function()
      local calls = 0
      local function count()
         calls = calls + 1
      end
      local cycle = { inherited = 1 }
      globals.subject = setmetatable(
         { cycle = setmetatable(cycle, { __index = cycle }) },
         { __index = count, __pairs = count, __len = count, __metatable = false }
      )
      assert.equal("herited", (complete "subject.cycle.in"))
      assert.is_nil((complete "subject.missing.a"))
      assert.equal("cycle", (complete "subject."))
      assert.equal(0, calls)
   end)
end)
