"""A real interpreter's work: parses, compiles and serializes library files for argv[1] seconds."""
import ast
import io
import itertools
import json
import pickle
import re
import sys
import time
import tokenize
from pathlib import Path

texts = [path.read_text() for path in sorted(Path(ast.__file__).parent.glob("*.py"))[:40]]
for text in itertools.cycle(texts):
    if time.process_time() > float(sys.argv[1]):
        break
    tree = ast.parse(text)
    compile(tree, "text", "exec")
    words = re.findall(r"\w+", text)
    json.loads(json.dumps(words))
    pickle.loads(pickle.dumps(tree))
    list(tokenize.generate_tokens(io.StringIO(text).readline))
