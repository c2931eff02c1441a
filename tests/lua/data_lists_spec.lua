--- Lists of files, with labels, without, and with ImageNet's boxes.
local datasets = require "support.datasets"
local dpt = require "dptlua"
local files = require "support.files"
local process = require "support.process"

local open, refuses = dpt.data.open, datasets.refuses

describe("a list", function()
   local folder = datasets.tree { "my photos/a, b.png", "x/b.png", "x/c.JPG", "x/bare" }

   local function list(text)
      return files.write(folder .. "/list.txt", text)
   end

   local function contents(text)
      local dataset = open(list(text))
      return { dataset.classes, (select(2, datasets.read(dataset))) }
   end

   for form, text in pairs {
      spaces = "my photos/a, b.png 2\nx/b.png   0\nx/bare 1",
      ["tabs, CRLF and a byte order mark"] = "\u{FEFF}my photos/a, b.png\t2\r\n"
         .. "x/b.png\t0\r\nx/bare\t1\r\n",
      ["commas, a header and blank lines"] = "\nfile name,label\n\nmy photos/a, b.png,2\n"
         .. "x/b.png, 0\n \nx/bare,1\n\n",
      ["quotes, semicolons, a title and spare columns"] = 'Photos;;\r"path";"label";\r'
         .. '"my photos/a, b.png";"2";\r;;\rx/b.png;0,0;\r"x/bare";1.0;',
      ["the label first"] = 'class,name\n2,"my photos/a, b.png"\n0E+00,x/b.png\n1,x/bare',
      ["more columns"] = "\tLabel\tfile\tsize\n0\t2\tmy photos/a, b.png\t9\n"
         .. "1\t0\tx/b.png\n2\t1\tx/bare\t",
      ["more columns, and a row made a comment"] = "id,path,label\n1,x/c.JPG,2\n#2,x/c.JPG,1\n"
         .. " # checked\n3,x/b.png,0\n4,x/bare,1",
      ["a comment and absolute paths"] = ("# mine\n%s/my photos/a, b.png 2\n"):format(folder)
         .. "x/b.png 0\n./x/bare 1",
   } do
      it("is read with " .. form, function()
         assert.same({ { "0", "1", "2" }, { 2, 0, 1 } }, contents(text))
      end)
   end

   it("numbers named classes, or else the files' folders, in sorted order", function()
      assert.same(
         { { "big cat", 'the "dog"' }, { 1, 0, 1 } },
         contents 'x/b.png,"the ""dog"""\nx/c.JPG,big cat\nx/b.png the "dog"'
      )
      assert.same(
         { { "my photos", "x" }, { 1, 0, 1 } },
         contents "x/b.png\nmy photos/a, b.png\nx/c.JPG"
      )
   end)

   it("takes the columns that are named", function()
      local path = list "a,b,c\nx/b.png,cat,x/gone.png"
      assert.same({ "cat" }, open(path, { features_name = "a", labels_name = "b" }).classes)
   end)

   it("takes a first row that names no image for a row, once it has a heading", function()
      assert.same(
         { { "cat", "dog" }, { 1, 0 } },
         contents "id,path,label\n1,x/bare,dog\n2,x/b.png,cat"
      )
   end)

   it("may start its paths from the working folder", function()
      local path = files.write(files.temp_folder() .. "/list.txt", "x/b.png 0")
      process.succeeded(process.dptlua({ "inspect", path, "--check" }, { cwd = folder }))
   end)

   it("is a split beside another, whose classes keep their numbers", function()
      local other = datasets.tree { "1.png" }
      files.write(other .. "/train.csv", "1.png,a\n1.png,b\n1.png,c")
      files.write(other .. "/val.csv", "1.png,c")
      assert.same({ 2 }, (select(2, datasets.read(select(2, open(other))))))
   end)

   for complaint, text in pairs {
      ["line 3: it has no label, but line 1 has one"] = "x/b.png 0\n\nx/c.JPG",
      ['line 2: the label "n/a" is a name, but that of line 1'] = "x/b.png 0\nx/c.JPG n/a",
      ['line 1: the label "0.5" is neither'] = "x/b.png 0.5",
      ['line 1: the label "-1" is neither'] = "x/b.png -1",
      ['line 1: the label "1 2" is neither'] = "x/b.png 1 2",
      ["line 1: there are more than two columns"] = "x/b.png,1,train",
      ["line 1: a quotation mark is not closed"] = '"x/b.png,1',
      ["line 1: there is no file"] = "0,x/b.png",
      ["line 2: there is no file"] = "path,label\nx/gone,dog\nx/b.png,cat",
      ["line 1: the heading has no column of labels"] = "path,kind,split\nx/b.png,1,train",
      ["line 2: the label is empty"] = "path,label,split\nx/b.png,,train",
      ["line 1: it has a zero byte"] = "\xFF\xFEx\0/\0",
      ["line 1: it is longer than"] = ("x"):rep(10000),
      ["lists no file"] = "path,label\n",
   } do
      it("is refused: " .. complaint, function()
         refuses({ folder .. "/list.txt", complaint }, open, list(text))
      end)
   end

   it("names the line of a file that is missing", function()
      local dataset = open(list "x/b.png 0\nx/gone.png 1"):map { dpt.transforms.resize(4) }
      refuses({ "list.txt, line 2", "x/gone.png", "No such file" }, datasets.read, dataset)
   end)

   it("names a label beyond the classes, and the option that shifts them", function()
      local path = list "x/b.png 1\nx/c.JPG 2"
      refuses(
         { "list.txt, line 2", "has label 2", "--label-offset" },
         open,
         path,
         { num_classes = 2 }
      )
      local names = files.write(folder .. "/names.txt", "\u{FEFF}one\r\ntwo \r\n\r\n")
      local dataset = open(path, { class_names = names, label_offset = 1 })
      assert.same(
         { { "one", "two" }, { 0, 1 } },
         { dataset.classes, (select(2, datasets.read(dataset))) }
      )
   end)
end)

describe("an ImageNet tree", function()
   local root = files.temp_folder()

   --- An image of 40 x 60 whose left half has the value `left` and whose right half has 200.
   local function draw(name, left)
      local path = ("%s/Data/CLS-LOC/%s.JPEG"):format(root, name)
      files.make_folder(path:match "^(.*)/")
      dpt.image.write(
         root .. "/new.png",
         dpt.concat({ dpt.full({ 40, 30, 3 }, left), dpt.full({ 40, 30, 3 }, 200) }, 2):to "u8"
      )
      os.rename(root .. "/new.png", path)
      return path .. "\n"
   end

   local function annotate(name, width, objects)
      local parts = {}
      for index, object in ipairs(objects) do
         parts[index] = (
            "<object><name>%s</name><bndbox><xmin> %s </xmin>"
            .. "<ymin>1</ymin><xmax>%s</xmax><ymax>30</ymax></bndbox></object>"
         ):format(table.unpack(object))
      end
      local text = "<annotation><size><width>%d</width><height>40</height></size>\n%s</annotation>"
      return files.write(
         ("%s/Annotations/CLS-LOC/%s.xml"):format(root, name),
         text:format(width, table.concat(parts))
      )
   end

   files.write(
      root .. "/train.txt",
      draw("train/n02/plain", 100) .. draw("train/n01/two", 10) .. draw("train/n02/scaled", 30)
   )
   files.write(root .. "/val.txt", draw("val/flat", 40))
   annotate("train/n01/two", 60, { { "n01", 2, 28 }, { "n01", 58, 32 } })
   annotate("train/n02/scaled", 120, { { "n02", 4, 56 } })
   annotate("val/flat", 60, { { "n02", 2, 28 } })
   local config = files.write(
      root .. "/ilsvrc.json",
      [[{ "data": { "handler": "ilsvrc_dataset", "batch_size": 2,
      "train_filelist": "train.txt", "test_filelist": "val.txt", "crop_image_size": [32, 32],
      "num_parallel_readers": 3, "prefetch_buffer_size": 1, "num_classes": 1000 } }]]
   )

   local function means_and_labels(dataset)
      local images, labels = datasets.read(dataset)
      return { dpt.tensor(images):reshape({ #labels, -1 }):mean(2):totable(), labels }
   end

   it("has a sample for each box, or for an image that has none", function()
      local train, valid = open(config)
      assert.same({ { "n01", "n02" }, { 32, 32, 3 } }, { train.classes, train:shape() })
      assert.same({ { 150, 10, 200, 30 }, { 1, 0, 0, 1 } }, means_and_labels(train))
      assert.same({ { 40 }, { 1 } }, means_and_labels(valid))
   end)

   it("keeps an image's boxes on one side of a split", function()
      for seed = 1, 8 do
         local _, held = open(config):split(0.4, { seed = seed })
         local labels = table.concat(means_and_labels(held)[2])
         assert.is_true(labels == "00" or labels == "1", labels)
      end
   end)

   it("has its boxes when its list is opened from inside it", function()
      files.write(root .. "/Data/CLS-LOC/list.txt", "train/n01/two.JPEG")
      local result = process.dptlua({ "inspect", "list.txt" }, { cwd = root .. "/Data/CLS-LOC" })
      assert.matches("Training: 2 samples", result.stdout)
   end)

   it("trains the ResNet-34 example, with the file's size and batch", function()
      local words = {
         files.root .. "/examples/resnet34.lua",
         "--data",
         config,
         "--epochs",
         1,
         "--no-checkpoint",
      }
      local result = process.succeeded(process.dptlua(words))
      assert.matches("on 4 samples of 32 x 32 x 3, in batches of 2,.*val_accuracy", result.stdout)
   end)

   it("names a bad annotation", function()
      local path = annotate("val/flat", 60, { { "n02", "left", 28 } })
      refuses({ "val.txt, line 1", path .. ", line 2", 'xmin is "left"' }, open, config)
      refuses({ files.write(path, "<annotation><object>"), "no element found" }, open, config)
      refuses("nested more than 32", open, files.write(path, ("<a>"):rep(9999)) and config)
   end)

   it("names what is wrong with its JSON", function()
      refuses({ config, "line 1, column" }, open, files.write(config, '{ "data": { "a" '))
      refuses("nested too deeply", open, files.write(config, ("["):rep(1000000)))
      refuses(
         'did you mean "train_filelist"',
         open,
         files.write(config, '{"data":{"train_filelst":"a"}}')
      )
   end)
end)
