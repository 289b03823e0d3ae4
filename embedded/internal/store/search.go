package store

import (
	"strings"

	"github.com/temporalio/sqlparser"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/persistence/visibility/store/query"
)

// queryConverter answers searches on keyword lists and text from the rows themselves. Temporal
// answers them from full-text indexes, which every run would pay for and Sluice never reads.
type queryConverter struct {
	sqlplugin.VisibilityQueryConverter
}

func (c queryConverter) ConvertKeywordListComparisonExpr(operator string, col *query.SAColumn, value sqlparser.Expr) (sqlparser.Expr, error) {
	if _, err := c.VisibilityQueryConverter.ConvertKeywordListComparisonExpr(operator, col, value); err != nil {
		return nil, err
	}
	keywords, ok := value.(sqlparser.ValTuple)
	if !ok {
		keywords = sqlparser.ValTuple{value}
	}
	return condition(operator, "EXISTS (SELECT 1 FROM json_each("+sqlparser.String(col)+") WHERE value IN "+sqlparser.String(keywords)+")"), nil
}

func (c queryConverter) ConvertTextComparisonExpr(operator string, col *query.SAColumn, value sqlparser.Expr) (sqlparser.Expr, error) {
	if _, err := c.VisibilityQueryConverter.ConvertTextComparisonExpr(operator, col, value); err != nil {
		return nil, err
	}
	var matches []string
	for _, word := range query.TokenizeTextQueryString(value.(*query.UnsafeSQLString).Val) {
		matches = append(matches, "instr(lower(coalesce("+sqlparser.String(col)+", '')), lower("+sqlparser.String(query.NewUnsafeSQLString(word))+"))")
	}
	return condition(operator, strings.Join(matches, " OR ")), nil
}

// BuildSelectStmt adds a bound that SQLite can seek to. Temporal's own condition for a page makes
// it read past all the pages before.
func (c queryConverter) BuildSelectStmt(params *query.QueryParams[sqlparser.Expr], pageSize int, token *sqlplugin.VisibilityPageToken) (string, []any) {
	if token != nil && params.QueryExpr != nil {
		bounded := *params
		bounded.QueryExpr = &sqlparser.AndExpr{
			Left: &sqlparser.ParenExpr{Expr: params.QueryExpr},
			Right: &sqlparser.ComparisonExpr{
				Left:     query.NewColName(closeTime),
				Operator: sqlparser.LessEqualStr,
				Right:    query.NewUnsafeSQLString(token.CloseTime.UTC().Format(c.GetDatetimeFormat())),
			},
		}
		params = &bounded
	}
	return c.VisibilityQueryConverter.BuildSelectStmt(params, pageSize, token)
}

func condition(operator, match string) sqlparser.Expr {
	if operator == sqlparser.NotEqualStr || operator == sqlparser.NotInStr {
		return query.NewColName("(NOT (" + match + "))")
	}
	return query.NewColName("(" + match + ")")
}
