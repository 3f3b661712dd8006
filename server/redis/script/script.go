// Package script runs the Lua scripts of Redis clients, within limits of time and memory.
//
// gopher-lua compiles and runs them, but counts no memory, and its own library functions
// cannot be interrupted. So a script is rewritten before it is compiled, such that all
// that takes memory is a call into this package, and it gets only this package's library.
package script

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

// MaxSource is the length of the longest script.
const MaxSource = 128 << 10

// chunkName starts the positions in error messages.
const chunkName = "user_script"

// Script is a compiled script. It is safe for concurrent use.
type Script struct {
	// SHA is the name by which clients know it.
	SHA string
	// ReadOnly says that its first line has the flag no-writes.
	ReadOnly bool
	// MayWrite says that it has such a line, without that flag.
	MayWrite bool
	// Size is about the memory that it takes.
	Size  int
	proto *lua.FunctionProto
}

// SHA returns the name of a script.
func SHA(source string) string {
	sum := sha1.Sum([]byte(source))
	return hex.EncodeToString(sum[:])
}

// Compile checks and compiles a script.
func Compile(source string) (*Script, error) {
	if len(source) > MaxSource {
		return nil, fmt.Errorf("a script has at most %d KiB; pass its data as arguments", MaxSource>>10)
	}
	s := &Script{SHA: SHA(source)}
	if strings.HasPrefix(source, "#!") {
		line, _, _ := strings.Cut(source, "\n")
		if err := s.parseFlags(strings.Fields(line)); err != nil {
			return nil, err
		}
		source = source[len(line):]
	}
	proto, err := compile(source)
	if err != nil {
		return nil, fmt.Errorf("Error compiling script (new function): %.300s", strings.TrimSpace(err.Error())) //nolint:staticcheck // Redis's words.
	}
	s.proto, s.Size = proto, len(source)+tidy(proto)
	return s, nil
}

//nolint:staticcheck // Redis's words.
func (s *Script) parseFlags(words []string) error {
	if words[0] != "#!lua" {
		return fmt.Errorf("Unexpected engine in script shebang: %.64s", words[0])
	}
	for _, word := range words[1:] {
		flags, ok := strings.CutPrefix(word, "flags=")
		if !ok {
			return fmt.Errorf("Unknown lua shebang option: %.64s", word)
		}
		for flag := range strings.SplitSeq(flags, ",") {
			switch flag {
			case "no-writes":
				s.ReadOnly = true
			case "", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys":
			default:
				return fmt.Errorf("Unexpected flag in script shebang: %.64s", flag)
			}
		}
	}
	s.MayWrite = !s.ReadOnly
	return nil
}

func compile(source string) (proto *lua.FunctionProto, err error) {
	// The rewriter refuses by a panic, and the compiler has some of its own.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: %v", chunkName, cause)
		}
	}()
	chunk, err := parse.Parse(strings.NewReader(source), chunkName)
	if bad, ok := errors.AsType[*parse.Error](err); ok && bad.Pos.Line > 0 {
		return nil, fmt.Errorf("%s:%d: %s near '%s'", chunkName, bad.Pos.Line, bad.Message, bad.Token)
	}
	if err != nil {
		return nil, err
	}
	r := rewriter{constants: map[string]bool{}, localFunctions: localFunctions(source)}
	return lua.Compile(r.block(chunk), chunkName)
}

// localFunctions says of each local statement whether it starts with "local function".
// The parser gives "local f = function" the same tree, but there f must not see itself.
func localFunctions(source string) (list []bool) {
	scanner, lexer := parse.NewScanner(strings.NewReader(source), chunkName), new(parse.Lexer)
	for afterLocal := false; ; {
		token, err := scanner.Scan(lexer)
		if err != nil || token.Type == parse.EOF {
			return list
		}
		if afterLocal {
			list = append(list, token.Type == parse.TFunction)
		}
		afterLocal = token.Type == parse.TLocal
	}
}

// tidy takes from compiled code what would use memory unseen, and returns its size.
func tidy(proto *lua.FunctionProto) int {
	// Lua 5.0's table arg would be made at each call.
	proto.IsVarArg &^= lua.VarArgNeedsArg
	// A stack trace repeats these names for each frame.
	for i := range proto.DbgCalls {
		name := &proto.DbgCalls[i].Name
		*name = (*name)[:min(len(*name), 40)]
	}
	size := 2048 + 16*cap(proto.Code) + 64*(len(proto.Constants)+len(proto.DbgCalls)+len(proto.DbgLocals))
	for _, inner := range proto.FunctionPrototypes {
		size += tidy(inner)
	}
	return size
}
