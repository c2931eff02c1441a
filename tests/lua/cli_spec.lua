local dpt = require "dptlua"
local process = require "support.process"

local DEFAULTS = {
   batch = 256,
   lr = 1e-3,
   size = 256,
   depth = 3,
   drop_rate = 0.5,
   name = "net",
   wide = false,
   shuffle = true,
   schedule = { "cosine", choices = { "cosine", "constant" }, help = "How the rate falls" },
   weights = { help = "A file to start from" },
}

local function parse(words)
   return dpt.cli("A test", DEFAULTS):parse(words)
end

local SCRIPT = [[
   local dpt = require "dptlua"
   local args = dpt.cli("Train a test", {
      batch = 256, lr = 0.5, size = 256, epochs = 90, depth = 3,
      schedule = { "cosine", choices = { "cosine", "constant" }, help = "How the rate falls" },
   }, { demo = { size = 28, epochs = 1 } }):parse()
   if dpt.dist.rank() == 0 then
      local format = "size %d epochs %d batch %d lr %g"
      print(format:format(args.size, args.epochs, args.batch, args.lr))
   end]]

local function run(words, ranks)
   return process.script(SCRIPT, words, { ranks = ranks })
end

describe("dpt.cli", function()
   it("returns a plain table of defaults", function()
      local args = parse {}
      assert.is_nil(getmetatable(args))
      assert.same({
         batch = 256,
         lr = 1e-3,
         size = 256,
         depth = 3,
         drop_rate = 0.5,
         name = "net",
         wide = false,
         shuffle = true,
         schedule = "cosine",
         synthetic = false,
         skip_bad = false,
         no_checkpoint = false,
         trace = false,
         wandb_offline = false,
         interactive = false,
         no_augment = false,
         lr_scaling = "none",
         sync_bn = false,
         strict_f32 = false,
         seed = 0,
         deterministic = false,
         device = "auto",
         dtype = "f32",
         dry_run = false,
         verbose = false,
         quiet = false,
      }, args)
   end)

   it("types each flag by its default", function()
      local args = parse { "--depth", "-5", "--drop-rate", "1", "--name", "007", "--weights", "-w" }
      assert.same({ -5, "integer" }, { args.depth, math.type(args.depth) })
      assert.same({ 1, "float" }, { args.drop_rate, math.type(args.drop_rate) })
      assert.same({ "007", "-w" }, { args.name, args.weights })
   end)

   it("switches booleans on and off", function()
      local args = parse { "--wide", "--no-shuffle", "--no-augment" }
      assert.same({ true, false, true }, { args.wide, args.shuffle, args.no_augment })
   end)

   it("takes - and _ alike in names, and leaves values as they are", function()
      local text = "a_b=$(c) 'd' %s"
      local args = parse { "--batch_per-rank=8", "--sync_bn", "--name=" .. text, "--out", "o_u" }
      assert.same({ 8, true, text, "o_u" }, { args.batch, args.sync_bn, args.name, args.out })
      assert.is_nil(args.batch_per_rank)
   end)

   it("reads every usual spelling of a number", function()
      for _, text in ipairs { "1e-3", "1E-3", "1.e-3", "0.001", ".001", "+1e-03", " 0.001\r" } do
         assert.equal(0.001, parse({ "--lr", text }).lr)
      end
      for _, text in ipairs { "1000", "1e3", "1000.0", "01000" } do
         assert.equal("1000", tostring(parse({ "--steps", text }).steps))
      end
   end)

   it("expands a tilde that the shell left in a path", function()
      local code = "print(dpt.cli('A test'):parse({ '--out=~/runs', '--quiet' }).out)"
      local result = process.dptlua({ "-e", code }, { env = { HOME = "/home/someone" } })
      assert.equal("/home/someone/runs\n", result.stdout)
   end)

   it("lets the last of a repeated flag win", function()
      assert.equal(2, parse({ "--size", "1", "--size", "2" }).size)
   end)

   it("lets a flag replace the default of its rival", function()
      local cli = dpt.cli("A test", { batch_per_rank = 4, data = "somewhere" })
      assert.equal(4, cli:parse({}).batch)
      local args = cli:parse { "--batch", "9", "--synthetic" }
      assert.same({ 9, true }, { args.batch, args.synthetic })
      assert.is_nil(args.data)
   end)

   it("takes --train-data for --data, and so in place of a default of --synthetic", function()
      for _, defaults in ipairs { { data = "somewhere" }, { synthetic = true } } do
         local args = dpt.cli("A test", defaults):parse { "--train-data", "photos" }
         assert.same({ "photos", false }, { args.data, args.synthetic })
      end
   end)

   it("applies the seed", function()
      parse { "--seed", "7" }
      local drawn = dpt.rand({ 4 }):totable()
      dpt.seed(7)
      assert.same(dpt.rand({ 4 }):totable(), drawn)
   end)

   it("applies the threads", function()
      parse { "--threads", "3" }
      assert.equal(3, require("dptlua.core").threads())
   end)

   it("takes fp32 for f32", function()
      assert.equal("f32", parse({ "--dtype", "fp32" }).dtype)
   end)

   it("refuses a wrong declaration at the script's line", function()
      local faults = {
         ["the description must be a string"] = { {} },
         ["default of size must be a whole number"] = { "", { size = 0 } },
         ["f: default must be a number, a string or a boolean"] = { "", { f = print } },
         ["default of a must be one of x, y"] = { "", { a = { "z", choices = { "x", "y" } } } },
         ['unknown option "hepl"'] = { "", { a = { 1, hepl = "text" } } },
         ['a cannot have the alias "b"'] = { "", { a = { 1, aliases = { "b" } }, b = 2 } },
         ['a cannot have the alias "help"'] = { "", { a = { 1, aliases = { "help" } } } },
         ['b cannot have the alias "c-d"'] = {
            "",
            { a = { 1, aliases = { "c_d" } }, b = { 2, aliases = { "c-d" } } },
         },
         ["--no-augment is taken"] = { "", { augment = true } },
         ["cannot name a flag"] = { "", { "lr" } },
         ["batch or batch_per_rank, not both"] = { "", { batch = 1, batch_per_rank = 1 } },
         ['did you mean "size"'] = { "", {}, { demo = { sise = 1 } } },
         ['unknown option "dmeo"'] = { "", {}, { dmeo = {} } },
      }
      for text, arguments in pairs(faults) do
         local _, message = pcall(function()
            dpt.cli(table.unpack(arguments))
         end)
         assert.matches(text, message, 1, true)
         assert.matches("cli_spec%.lua:%d+:", message)
      end
   end)
end)

describe("a script's flags", function()
   it("announce the demo preset, which given flags still beat", function()
      assert.equal(
         "No --data was given, so this is the demo on Fashion-MNIST: --size 28\n"
            .. "size 28 epochs 2 batch 256 lr 0.5\n",
         run({ "--epochs", "2", "--device", "cpu" }).stdout
      )
      assert.equal("size 28 epochs 1 batch 256 lr 0.5\n", run({ "--quiet" }).stdout)
   end)

   it("keep the script's defaults once there is data", function()
      for _, flag in ipairs { "--data=folder", "--synthetic" } do
         assert.equal("size 256 epochs 90 batch 256 lr 0.5\n", run({ flag, "--device=cpu" }).stdout)
      end
   end)

   it("are listed by --help", function()
      local help = process.succeeded(run { "--help" }).stdout
      assert.matches("^Usage: script.lua %[FLAGS%]\n\nTrain a test\n", help)
      assert.matches("%-%-schedule cosine|constant%s+How the rate falls %(default: cosine%)", help)
      assert.matches("%-%-batch N[^\n]*%(default: 256%)", help)
      assert.matches("\n   %-%-data PATH[^\n]*%(also %-%-train%-data%)", help)
      assert.not_matches("size %d+ epochs", help)
   end)

   local wrong_usage = {
      { "--lr", "fast", says = "--lr must be a number, 0 or more, not 'fast'" },
      { "--lr", "nan", says = "--lr must be" },
      { "--lr", "1e999", says = "--lr must be" },
      { "--lr", "-1e-3", says = "--lr must be" },
      { "--lr", "0,001", says = "--lr must be" },
      { "--size", "0", says = "--size must be" },
      { "--batch=-4", says = "--batch must be" },
      { "--epochs", "1.5", says = "--epochs must be a whole number" },
      { "--depth", "99999999999999999999", says = "--depth must be" },
      { "--depth", "0x10000000000000001", says = "--depth must be" },
      { "--threads", "5000", says = "--threads must be a whole number from 1 to 128" },
      { "--out", "", says = "--out must be a path" },
      { "--device", "gpu", says = "--device must be auto, cpu, cuda or cuda:N" },
      { "--schedule", "step", says = "--schedule must be one of cosine, constant" },
      { "--data", "--quiet", says = "'--data' requires an argument" },
      { "--sync-bn=true", says = "'--sync-bn' does not take arguments" },
      { "--epohcs", "1", says = "Did you mean '--epochs'" },
      { "--batch_size", "8", says = "Did you mean '--batch'" },
      { "-lr", "1", says = "Did you mean '--lr'" },
      { "folder", says = "unexpected argument 'folder'" },
      { "--batch", "8", "--batch-per-rank", "4", says = "--batch or --batch-per-rank, not both" },
      { "--data", "folder", "--synthetic", says = "--data or --synthetic, not both" },
   }
   for _, words in ipairs(wrong_usage) do
      it("refuse " .. table.concat(words, " "), function()
         local result = run(words)
         assert.matches(words.says, result.stderr, 1, true)
         assert.same({ 2, "" }, { result.status, result.stdout })
      end)
   end

   it("fail with 1 for a device that cannot be had", function()
      local result = run { "--device", "cuda:99" }
      assert.equal(1, result.status)
      assert.matches("cuda:99", result.stderr, 1, true)
   end)
end)

describe("a script's flags on several ranks", function()
   it("scale the batch and the rate, and announce the demo once", function()
      local linear = run({ "--batch-per-rank", "5", "--lr-scaling", "linear" }, 3).stdout
      assert.matches("batch 15 lr 1.5\n", linear, 1, true)
      assert.equal(1, process.count(linear, "demo"))
      assert.matches("batch 256 lr 0.707107\n", run({ "--lr-scaling=sqrt" }, 2).stdout, 1, true)
   end)

   it("show the help once", function()
      assert.equal(1, process.count(process.succeeded(run({ "--help" }, 3)).stdout, "Usage:"))
   end)

   it("report wrong usage once, without aborting", function()
      local result = run({ "--lr", "fast" }, 3)
      assert.equal(2, result.status)
      assert.equal(1, process.count(result.stderr, "--lr must be"))
      assert.not_matches("MPI_ABORT", result.stderr)
   end)

   it("report wrong usage that only a later rank has", function()
      local code = "dpt.cli('A test'):parse { '--size', tostring(1 - dpt.dist.rank()) }"
      local result = process.dptlua({ "-e", code }, { ranks = 2 })
      assert.equal(2, result.status)
      assert.equal(1, process.count(result.stderr, "--size must be"))
   end)
end)
