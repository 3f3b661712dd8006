package script

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/yuin/gopher-lua/ast"
)

const (
	// maxNesting keeps the compiler's recursion shallow.
	maxNesting = 500
	// maxConstants bounds the time to compile, which grows with their square.
	maxConstants = 4096
)

// rewriter turns each operation that takes memory into a call of a hook. The hooks
// and the temporaries have names that no script can spell.
type rewriter struct {
	depth     int
	constants map[string]bool
	// localFunctions is for the local statements that are yet to come, in the order of the text.
	localFunctions []bool
}

func (r *rewriter) enter() {
	r.depth++
	if r.depth > maxNesting {
		panic(fmt.Sprintf("the script nests more than %d levels deep", maxNesting))
	}
}

func (r *rewriter) leave() { r.depth-- }

func (r *rewriter) constant(text string) {
	r.constants[text] = true
	if len(r.constants) > maxConstants {
		panic(fmt.Sprintf("the script has more than %d different names and constants; pass its data as arguments", maxConstants))
	}
}

// at gives a new node the lines of the one that it stands for.
func at[T ast.PositionHolder](old ast.PositionHolder, node T) T {
	node.SetLine(old.Line())
	node.SetLastLine(old.LastLine())
	return node
}

func named(old ast.PositionHolder, name string) ast.Expr { return at(old, &ast.IdentExpr{Value: name}) }

// hook calls a hook with one value of each argument, for one result.
func hook(old ast.PositionHolder, name string, args ...ast.Expr) *ast.FuncCallExpr {
	single(args[len(args)-1])
	return at(old, &ast.FuncCallExpr{Func: named(old, name), Args: args, AdjustRet: true})
}

// single cuts an expression to its first value.
func single(e ast.Expr) {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		e.AdjustRet = true
	case *ast.Comma3Expr:
		e.AdjustRet = true
	}
}

func (r *rewriter) block(stmts []ast.Stmt) (out []ast.Stmt) {
	r.enter()
	defer r.leave()
	for _, s := range stmts {
		// A local function must see its own name, which a hook's argument would not.
		if local, ok := s.(*ast.LocalAssignStmt); ok {
			recursive := r.localFunctions[0]
			r.localFunctions = r.localFunctions[1:]
			if recursive {
				out = append(out, at(s, &ast.LocalAssignStmt{Names: local.Names}))
				s = at(s, &ast.AssignStmt{Lhs: []ast.Expr{named(s, local.Names[0])}, Rhs: local.Exprs})
			}
		}
		out = append(out, r.statement(s))
	}
	return out
}

func (r *rewriter) statement(s ast.Stmt) ast.Stmt {
	switch s := s.(type) {
	case *ast.AssignStmt:
		r.each(s.Lhs)
		r.each(s.Rhs)
		return assignment(s)
	case *ast.LocalAssignStmt:
		r.each(s.Exprs)
	case *ast.FuncCallStmt:
		s.Expr = r.expr(s.Expr)
	case *ast.DoBlockStmt:
		s.Stmts = r.block(s.Stmts)
	case *ast.WhileStmt:
		s.Condition, s.Stmts = r.expr(s.Condition), r.block(s.Stmts)
	case *ast.RepeatStmt:
		s.Stmts, s.Condition = r.block(s.Stmts), r.expr(s.Condition)
	case *ast.IfStmt:
		s.Condition, s.Then, s.Else = r.expr(s.Condition), r.block(s.Then), r.block(s.Else)
	case *ast.NumberForStmt:
		s.Init, s.Limit, s.Step, s.Stmts = r.bound(s.Init), r.bound(s.Limit), r.bound(s.Step), r.block(s.Stmts)
	case *ast.GenericForStmt:
		r.each(s.Exprs)
		s.Stmts = r.block(s.Stmts)
	case *ast.FuncDefStmt:
		return r.statement(definition(s))
	case *ast.ReturnStmt:
		r.each(s.Exprs)
		withoutTailCall(s)
	case *ast.LabelStmt, *ast.GotoStmt:
		panic("Lua 5.1 has no goto")
	}
	return s
}

// withoutTailCall is needed because a stack trace takes memory for each tail call.
func withoutTailCall(s *ast.ReturnStmt) {
	if len(s.Exprs) != 1 {
		return
	}
	if call, ok := s.Exprs[0].(*ast.FuncCallExpr); ok && !call.AdjustRet {
		s.Exprs[0] = at(call, &ast.FuncCallExpr{Func: named(call, passHook), Args: []ast.Expr{call}})
	}
}

// bound lets a loop run up to a number in a string, as Redis's Lua does.
func (r *rewriter) bound(e ast.Expr) ast.Expr {
	if _, literal := e.(*ast.NumberExpr); literal || e == nil {
		return r.expr(e)
	}
	return hook(e, boundHook, r.expr(e))
}

func definition(s *ast.FuncDefStmt) ast.Stmt {
	target := s.Name.Func
	if target == nil {
		target = at(s, &ast.AttrGetExpr{Object: s.Name.Receiver, Key: at(s, &ast.StringExpr{Value: s.Name.Method})})
		s.Func.ParList.Names = slices.Insert(s.Func.ParList.Names, 0, "self")
	}
	return at(s, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{s.Func}})
}

// assignment stores into tables through a hook. With several targets, all is computed
// into temporaries before anything is stored.
func assignment(s *ast.AssignStmt) ast.Stmt {
	if len(s.Lhs) == 1 && len(s.Rhs) == 1 {
		return assignOne(s.Lhs[0], s.Rhs[0])
	}
	all := at(s, &ast.LocalAssignStmt{})
	temporary := func() ast.Expr {
		all.Names = append(all.Names, "("+strconv.Itoa(len(all.Names))+")")
		return named(s, all.Names[len(all.Names)-1])
	}
	for _, target := range s.Lhs {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			all.Exprs = append(all.Exprs, field.Object, field.Key)
			field.Object, field.Key = temporary(), temporary()
		}
	}
	all.Exprs = append(all.Exprs, s.Rhs...)
	stmts := []ast.Stmt{all}
	for _, target := range s.Lhs {
		stmts = append(stmts, assignOne(target, temporary()))
	}
	slices.Reverse(stmts[1:])
	return at(s, &ast.DoBlockStmt{Stmts: stmts})
}

func assignOne(target, value ast.Expr) ast.Stmt {
	if field, ok := target.(*ast.AttrGetExpr); ok {
		return at(target, &ast.FuncCallStmt{Expr: hook(target, setHook, field.Object, field.Key, value)})
	}
	return at(target, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{value}})
}

func (r *rewriter) each(exprs []ast.Expr) {
	for i, e := range exprs {
		exprs[i] = r.expr(e)
	}
}

func (r *rewriter) expr(e ast.Expr) ast.Expr {
	r.enter()
	defer r.leave()
	switch e := e.(type) {
	case *ast.NumberExpr:
		r.constant(e.Value)
		// gopher-lua would read 010 as octal.
		if n, ok := parseNumber(e.Value); ok {
			e.Value = strconv.FormatFloat(n, 'e', -1, 64)
		}
	case *ast.StringExpr:
		r.constant(e.Value)
	case *ast.IdentExpr:
		r.constant(e.Value)
	case *ast.AttrGetExpr:
		e.Object, e.Key = r.expr(e.Object), r.expr(e.Key)
	case *ast.FuncCallExpr:
		r.constant(e.Method)
		e.Func, e.Receiver = r.expr(e.Func), r.expr(e.Receiver)
		r.each(e.Args)
	case *ast.LogicalOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.RelationalOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.ArithmeticOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.UnaryMinusOpExpr:
		e.Expr = r.expr(e.Expr)
	case *ast.UnaryNotOpExpr:
		e.Expr = r.expr(e.Expr)
	case *ast.UnaryLenOpExpr:
		e.Expr = r.expr(e.Expr)
	case *ast.StringConcatOpExpr:
		return hook(e, concatHook, r.operands(e)...)
	case *ast.TableExpr:
		r.fields(e.Fields)
		return hook(e, madeHook, e)
	case *ast.FunctionExpr:
		e.Stmts = r.block(e.Stmts)
		return hook(e, madeHook, e)
	}
	return e
}

// operands lists those of a chain of concatenations, which is then one allocation.
func (r *rewriter) operands(e ast.Expr) (list []ast.Expr) {
	for {
		link, ok := e.(*ast.StringConcatOpExpr)
		if !ok {
			return append(list, r.expr(e))
		}
		list, e = append(list, r.expr(link.Lhs)), link.Rhs
	}
}

func (r *rewriter) fields(fields []*ast.Field) {
	for _, f := range fields {
		f.Key, f.Value = r.expr(f.Key), r.expr(f.Value)
		if f.Key == nil {
			continue
		}
		single(f.Value)
		if _, name := f.Key.(*ast.StringExpr); !name {
			f.Key = hook(f.Key, keyHook, f.Key)
		}
	}
}
