local files = require "support.files"
local process = require "support.process"
local resumable = require "support.resumable"
local terminal = require "support.terminal"

local CTRL_D = "\4"

local function session(ranks, lines)
   local input = "rank = dpt.dist.rank()\n" .. table.concat(lines, "\n")
   return process.dptlua({}, { ranks = ranks, stdin = input })
end

describe("the REPL on several ranks", function()
   it("runs each entry everywhere, merges equal output and labels the rest", function()
      local result = session(4, {
         "function total(n)",
         "   return dpt.dist.allreduce(n)",
         "end",
         "total(rank), 'all'",
         "rank // 3",
         "print 'same' io.write(1.0, ' ') io.write(rank % 2, '\\nand\\n') io.write 'open'",
         "if rank == 2 then print(('x'):rep(100000)) end",
         ("#'%s'"):format(("y"):rep(5000)),
         "team = dpt.dist.split(rank // 2):enter()",
         "total(rank)",
         "x = = 1",
      })
      assert.equal(
         table.concat({
            "6\tall",
            "[ranks 0-2] 0",
            "[rank 3] 1",
            "same",
            "[ranks 0, 2] 1 0",
            "[ranks 0, 2] and",
            "[ranks 1, 3] 1 1",
            "[ranks 1, 3] and",
            "open",
            "[rank 2] " .. ("x"):rep(100000),
            "5000",
            "[ranks 0-1] 1",
            "[ranks 2-3] 5\n",
         }, "\n"),
         process.succeeded(result).stdout
      )
      assert.equal("stdin:1: unexpected symbol near '='\n", result.stderr)
   end)

   it("frees the ranks that wait for one that has failed", function()
      local result = session(2, {
         "w = dpt.tensor({ 1 }, { requires_grad = true })",
         "optimizer = dpt.optim.SGD({ lr = 1 }):bind { w }",
         "assert(rank == 1, 'first') dpt.dist.barrier()",
         "assert(rank == 0, 'second'); (w * 9):sum():backward()",
         "(w * (2 + 2 * rank)):sum():backward() optimizer:step()",
         "w:item()",
      })
      assert.matches("^%-2%.?0?\n$", process.succeeded(result).stdout)
      assert.matches("%[rank 0%] [^\n]*first.*%[rank 1%] [^\n]*second", result.stderr)
      assert.matches("%[rank 1%]%s+rank 1 is at barrier", result.stderr)
      assert.matches("%[rank 0%]%s+rank 0 is at backward", result.stderr)
   end)

   it("frees those in a team's collective, a send or a wait for any rank", function()
      local result = session(3, {
         "team = dpt.dist.split(rank // 2)",
         "function total() local _ <close> = team:enter() return dpt.dist.allreduce(rank + 1) end",
         "assert(rank ~= 1, 'first') total()",
         "assert(rank ~= 1, 'second') dpt.dist.send(dpt.ones { 1 << 20 }, 1)",
         "assert(rank ~= 1, 'third') dpt.dist.receive()",
         "if rank == 0 then dpt.dist.send('later', 1) end",
         "total(), rank == 1 and dpt.dist.receive() or 'later'",
      })
      assert.equal("3\tlater\n", process.succeeded(result).stdout)
      assert.matches("%[rank 0%]%s+rank 1 is at the end of the entry", result.stderr)
      assert.matches("receive: the entry has failed on rank 1", result.stderr)
   end)

   it("trains under a strategy after a worker has failed in it", function()
      local result = session(3, {
         "function fit(out, loss)",
         "   return dpt.fit { model = dpt.nn.Dense { 64 }, optimizer = dpt.optim.SGD(), batch = 2,",
         "      train = dpt.data.from_tensors(dpt.ones { 16, 512 }, dpt.ones { 16, 64 }),",
         "      strategy = dpt.strategy.EASGD { synchronous = true }, loss = loss,",
         "      out = out, quiet = true }",
         "end",
         "fit('a', function(...) assert(rank ~= 2, 'broken') return dpt.losses.mse(...) end)",
         "fit('b', 'mse').steps",
      })
      assert.equal("4\n", process.succeeded(result).stdout)
      assert.matches("%[rank 2%] [^\n]*broken", result.stderr)
   end)

   it("ends the job with the cause if backward fails half way", function()
      local result = session(2, {
         "w = dpt.ones({ 1 }, { requires_grad = true }) dpt.optim.SGD():bind { w }",
         "norms = { dpt.nn.BatchNorm { sync = true }, dpt.nn.BatchNorm { sync = true } }",
         "outputs = { norms[1](dpt.randn { 2, 1 } * w), norms[2](dpt.randn { 2, 2 } * w) }",
         "outputs[rank + 1]:sum():backward()",
         "print 'never'",
      })
      assert.same({ 1, "" }, { result.status, result.stdout })
      assert.matches("not making the same.*cannot communicate any more", result.stderr)
   end)

   it("ends all ranks when one exits", function()
      for _, status in ipairs { 0, 3 } do
         local entry = ("print 'last' if rank == 1 then os.exit(%d) end"):format(status)
         local result = session(2, { entry, "print 'never'" })
         assert.equal(status, result.status)
         assert.equal("last\n", result.stdout)
      end
   end)

   it("follows --interactive", function()
      local options = { ranks = 2, stdin = "#history, dpt.dist.size()\n" }
      local _, result = resumable.run(nil, "--interactive --quiet", options)
      assert.equal("3\t2\n", result.stdout)
   end)

   it("follows --interactive under a strategy, with the master's model everywhere", function()
      local source = [[local dpt = require "dptlua"
         dpt.fit { args = dpt.cli("", { batch = 2 }):parse(), model = dpt.nn.Dense { 1 },
            train = dpt.data.from_tensors(dpt.randn { 8, 2 }, dpt.randn { 8, 1 }), loss = "mse",
            optimizer = dpt.optim.SGD(), strategy = dpt.strategy.EASGD() }]]
      local entry = "dpt.dist.size(), #history, summary.steps, model(dpt.ones { 1, 2 }):item()\n"
      local options = { ranks = 3, stdin = entry }
      local result = process.script(source, { "--interactive", "--quiet" }, options)
      assert.matches("^3\t1\t4\t%S+\n$", process.succeeded(result).stdout)
   end)

   it("prompts on a terminal, shows output as it comes, and idles cheaply", function()
      local home = files.temp_folder()
      files.write(
         home .. "/start.lua",
         [[
         rank = require "dptlua".dist.rank()
         function await(path)
            while not io.open(path) do require "dptlua.core".sleep(0.002) end
         end]]
      )
      local repl <close> = terminal.open({ "-i", "start.lua" }, home, 2)
      repl:expect "on 2 ranks"
      repl:answer "math.max(rank * 222,\n"
      repl:expect ">> "
      repl:type "111)\n"
      repl:expect "\n%[rank 0%] 111\r*\n%[rank 1%] 222\r*\n"

      -- No entry can end until its output has been seen.
      for entry, output in pairs {
         ["print(111 * 3) await 'go'"] = "\n333",
         ["if rank == 1 then print(111 * 4) end await 'go'"] = "%[rank 1%] 444",
         ["if rank == 1 then os.execute 'sleep 3' print(111 * 5) await 'go' end"] = "1%] 555",
      } do
         repl:answer(entry .. "\n")
         repl:expect(output)
         files.write(home .. "/go", "")
         repl:expect "> "
         os.remove(home .. "/go")
         repl:type "began = os.clock()\n"
      end

      repl:expect "> "
      os.execute "sleep 1"
      repl:type "os.clock() - began < 0.25\n"
      repl:expect "\ntrue"
      repl:answer(CTRL_D)
      assert.equal(0, repl:wait())
   end)
end)
