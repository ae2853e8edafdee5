//! `COPY … TO`, as DuckDB spells it.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Sort, ident};
use datafusion::sql::sqlparser::dialect::DuckDbDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{IsOptional, Parser};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use stook_output::Format;

#[derive(Debug)]
pub(crate) struct CopyTo {
    pub path: PathBuf,
    pub format: Format,
    /// In lower case.
    pub partition_by: Vec<String>,
    pub replaces: bool,
}

impl CopyTo {
    /// Takes the tokens after COPY, and leaves those of its query.
    pub(super) fn take(tokens: &mut Vec<TokenWithSpan>) -> Result<Self> {
        let mut depth = 0;
        let to = tokens.iter().position(|it| {
            depth += i32::from(it.token == Token::LParen) - i32::from(it.token == Token::RParen);
            depth == 0 && matches!(&it.token, Token::Word(word) if word.keyword == Keyword::TO)
        });
        let to = to.ok_or_else(|| {
            plan_datafusion_err!("expected COPY (query) TO 'path'; to read a file, use FROM 'path'")
        })?;
        let mut parser =
            Parser::new(&DuckDbDialect).with_tokens_with_locations(tokens.split_off(to).split_off(1));
        if !tokens.iter().any(|it| it.token == Token::LParen) {
            tokens.insert(0, TokenWithSpan::wrap(Token::make_keyword("FROM")));
        }
        let path = parser.parse_literal_string()?;
        if stook_scan::is_url(&path) {
            return plan_err!("COPY writes only local files");
        }
        let (mut format, mut partition_by, mut replaces, mut has_tabs) = (None, Vec::new(), false, false);
        let _ = parser.parse_keyword(Keyword::WITH);
        let mut has_more = parser.consume_token(&Token::LParen);
        while has_more {
            let name = parser.parse_identifier()?.value.to_lowercase();
            let values = match parser.peek_token().token {
                Token::Comma | Token::RParen => vec!["true".into()],
                Token::LParen => parser
                    .parse_parenthesized_column_list(IsOptional::Mandatory, false)?
                    .into_iter()
                    .map(|it| it.value)
                    .collect(),
                _ => vec![parser.parse_identifier()?.value],
            };
            match (&*name, &*values[0].to_lowercase()) {
                ("partition_by", _) => partition_by = values.iter().map(|it| it.to_lowercase()).collect(),
                ("format", name) if Format::named(name).is_some() => format = Format::named(name),
                ("overwrite", value @ ("true" | "false")) => replaces = value == "true",
                ("delimiter" | "delim" | "sep", "\t" | "\\t") => has_tabs = true,
                ("header", "true") | ("delimiter" | "delim" | "sep", ",") => {}
                (_, value) => {
                    return plan_err!(
                        "COPY does not take {name} {value}; it takes FORMAT, PARTITION_BY and OVERWRITE"
                    );
                }
            }
            has_more = parser.consume_token(&Token::Comma);
            if !has_more {
                parser.expect_token(&Token::RParen)?;
            }
        }
        let _ = parser.consume_token(&Token::SemiColon);
        parser.expect_token(&Token::EOF)?;
        let format = match format.or(Format::of_path(path.as_ref())).unwrap_or(Format::Csv) {
            Format::Csv if has_tabs => Format::Tsv,
            // DuckDB's JSON has an object on each line.
            Format::Json => Format::JsonLines,
            format => format,
        };
        Ok(Self { path: path.into(), format, partition_by, replaces })
    }

    /// The plan with the rows of each partition together, in the order that it had.
    pub(super) fn arrange(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let keys = self.partition_by.iter().map(|name| ident(name).sort(true, false));
        match plan {
            plan if self.partition_by.is_empty() => Ok(plan),
            LogicalPlan::Sort(Sort { expr, input, fetch: None }) => {
                LogicalPlanBuilder::from(Arc::unwrap_or_clone(input)).sort(keys.chain(expr))?.build()
            }
            plan => LogicalPlanBuilder::from(plan).sort(keys)?.build(),
        }
    }
}
