--- `dptlua doctor`: what this installation is, and whether its arithmetic is right.
local argparse = require "argparse"
local core = require "dptlua.core"
local dpt = require "dptlua"
local self_test = require "dptlua.self_test"

local EXIT_USAGE = 2

---@type string[]
local lines = {}

---@param label string
---@param text string as for `string.format`
---@param ... any
local function add(label, text, ...)
   lines[#lines + 1] = ("%-12s%s"):format(label, text:format(...))
end

---@return string
local function processor()
   local file <close> = io.open "/proc/cpuinfo"
   return file and file:read("a"):match "model name%s*: ([^\n]+)" or "unnamed"
end

local function describe_host()
   local cpu, usable = core.cpu(), core.simd_available()
   add("dptlua", "%s, with %s and %s", core.version, cpu.lua, cpu.hdf5)
   add("CPU", "%s; using %s of %s", processor(), cpu.simd, table.concat(usable, ", "))
   local use = cpu.simd == "baseline" and "" or ", which only the baseline code uses"
   add("BLAS", "%s; kernel %s%s", cpu.blas, cpu.blas_kernel, use)
   add("Threads", "%d", core.threads())
   if core.idle_cores() > 0 then
      add("", "%d cores are idle; try mpirun --bind-to none.", core.idle_cores())
   end
   add("MPI", "%s; rank %d of %d", cpu.mpi, core.rank(), core.size())
   local cards = core.cards()
   add("CUDA", "%s", cards.libraries or cards.problem)
   for index, card in ipairs(cards) do
      add("GPU " .. index - 1, "%s", card)
   end
   if cards.libraries and cards.problem then
      add("GPU", "%s", cards.problem)
   end
end

---@class dpt.DoctorColumn
---@field title string
---@field results dpt.SelfTestResult[]

--- Adds a table of each op's error, and then the failures.
---@param heading string
---@param columns dpt.DoctorColumn[]
---@return boolean has_passed
local function tabulate(heading, columns)
   local rows, failures = { ("  %-18s"):format "op" }, {}
   for _, column in ipairs(columns) do
      rows[1] = rows[1] .. ("%12s"):format(column.title)
      for index, result in ipairs(column.results) do
         local cell = ("%.0e%s"):format(result.error, result.has_passed and "" or " WRONG")
         rows[index + 1] = (rows[index + 1] or ("  %-18s"):format(result.name))
            .. ("%12s"):format(cell)
         if not result.has_passed then
            failures[#failures + 1] = ("  In %s, %s"):format(
               column.title,
               self_test.describe(result)
            )
         end
      end
   end
   local verdict = #failures == 0 and "all agree" or #failures .. " WRONG"
   lines[#lines + 1] = ("\n%s, as relative errors: %s"):format(heading, verdict)
   table.move(rows, 1, #rows, #lines + 1, lines)
   table.move(failures, 1, #failures, #lines + 1, lines)
   return #failures == 0
end

---@return boolean has_passed
local function check_cpu()
   local simd, sides, columns = core.cpu().simd, {}, {}
   if simd == "baseline" then
      lines[#lines + 1] = "\nThe CPU runs its baseline code, so there is none to compare it with."
      return true
   end
   for index, name in ipairs { simd, "baseline" } do
      local function prepare()
         core.set_simd(name)
      end
      sides[index] = { device = "cpu", prepare = prepare }
   end
   columns[1] =
      { title = "f32", results = self_test.compare(sides, "f32", self_test.TOLERANCE.strict) }
   core.set_simd(simd)
   return tabulate(("The CPU's %s code against its baseline code"):format(simd), columns)
end

--- Runs two heads of ViT-B/16, after which the back end's report has a line on each pass.
---@param card string
local function describe_attention(card)
   local qkv = core.zeros({ 1, 197, 3 * 2 * 64 }, { device = card, requires_grad = true })
   core.ops.self_attention(qkv:to "bf16", 2):sum():backward()
   lines[#lines + 1] = core.cards().libraries:match "\n.*"
end

---@param card string
---@return boolean has_passed
local function check_card(card)
   self_test.waive(card)
   local sides, columns = { { device = card }, { device = "cpu" } }, {}
   for index, kind in ipairs { "strict", "tf32", "bf16" } do
      core.set_arithmetic(card, kind == "strict", false)
      local results =
         self_test.compare(sides, kind == "bf16" and "bf16" or "f32", self_test.TOLERANCE[kind])
      columns[index] = { title = kind == "strict" and "strict f32" or kind, results = results }
   end
   local has_attended, problem = pcall(describe_attention, card)
   if not has_attended then
      lines[#lines + 1] = "\nAttention in bf16 failed: " .. tostring(problem)
   end
   return tabulate(card .. " against the CPU", columns) and has_attended
end

---@param words string[]
---@return string device
local function read_flags(words)
   local parser = argparse("dptlua doctor", "Reports versions and devices, and checks every op.")
   parser:option("--device", "The device to check besides the CPU: auto, cpu or cuda[:N]", "auto")
   local is_right, flags = parser:pparse(words)
   if not is_right then
      io.stderr:write(("dptlua doctor: %s\n"):format(flags))
      os.exit(EXIT_USAGE)
   end
   return flags.device
end

--- Prints the report, one rank after another. The exit status is 1 if anything is wrong.
---@param ... string
return function(...)
   local wanted = read_flags { ... }
   describe_host()
   local is_open, device, note = pcall(core.open_device, wanted)
   if is_open then
      add("Device", "%s%s", device, note and ": " .. note or "")
   else
      add("Device", "%s", device)
   end
   local has_passed = check_cpu() and is_open
   if is_open and device ~= "cpu" then
      has_passed = check_card(device) and has_passed
   end
   for rank = 0, core.size() - 1 do
      if rank == core.rank() then
         io.stdout:write(table.concat(lines, "\n"), "\n")
         io.stdout:flush()
      end
      dpt.dist.barrier()
   end
   if not has_passed then
      os.exit(1)
   end
end
