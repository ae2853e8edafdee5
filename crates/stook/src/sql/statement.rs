//! Parses a statement. Names match in any letter case, so they are planned in lower case and get
//! their spelling back in the result.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::DuckDbDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use super::CopyTo;
use crate::scan::{Catalog, is_reader};

const MAX_BRACKETS: usize = 64;
const MAX_DEPTH: usize = 1000;

/// How names are spelled, by their lower case.
#[derive(Debug, Default)]
pub(crate) struct Spellings {
    /// Names given with AS, which outrank a column's.
    aliases: HashMap<String, String>,
    others: HashMap<String, String>,
}

impl Spellings {
    fn add_column(&mut self, name: &str) {
        self.others.insert(name.to_lowercase(), name.into());
    }

    pub fn of<'a>(&'a self, name: &'a str) -> &'a str {
        self.aliases.get(name).or(self.others.get(name)).map_or(name, String::as_str)
    }
}

/// What is to be done with a plan.
pub(crate) enum Action {
    Run,
    Describe,
    Copy(CopyTo),
}

pub(crate) struct Planned {
    pub plan: LogicalPlan,
    pub action: Action,
    pub spellings: Spellings,
}

pub(crate) async fn plan(
    sql: &str,
    parameters: &HashMap<String, ArrayRef>,
    state: &SessionState,
    catalog: &Catalog,
) -> Result<Planned> {
    let dialect = DuckDbDialect {};
    let mut tokens = Tokenizer::new(&dialect, sql).tokenize_with_location().map_err(ParserError::from)?;
    check_nesting(&tokens)?;
    let action = take_action(&mut tokens)?;
    select_all_before_where(&mut tokens);
    compare_in_calls(&mut tokens);
    let mut spellings = lower_names(&mut tokens);
    let mut statements = DFParserBuilder::new(with_filter_keywords(tokens))
        .with_recursion_limit(4 * MAX_BRACKETS)
        .with_dialect(&dialect)
        .build()?
        .parse_statements()?;
    let (Some(mut statement), None) = (statements.pop_front(), statements.pop_front()) else {
        return plan_err!("expected one SQL statement");
    };
    let mut inner = &mut statement;
    while let Statement::Explain(explain) = inner {
        inner = &mut explain.statement;
    }
    if let Statement::Statement(query) = inner {
        if !matches!(**query, ast::Statement::Prepare { .. }) {
            super::syntax::bind_parameters(&mut **query, parameters)?;
        }
        super::refusals::check_syntax(query)?;
        super::syntax::name_tables(&mut **query, state, catalog)?;
        super::syntax::rewrite(&mut **query, state)?;
    }
    let plan = state.statement_to_plan(statement).await?;
    super::refusals::check_plan(&plan)?;
    let plan = if let Action::Copy(copy) = &action { copy.arrange(plan)? } else { plan };
    catalog.spellings().iter().for_each(|name| spellings.add_column(name));
    Ok(Planned { plan, action, spellings })
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

/// Leaves the tokens of the query that the statement is about.
fn take_action(tokens: &mut Vec<TokenWithSpan>) -> Result<Action> {
    let mut words = (0..tokens.len()).filter(|&index| !matches!(tokens[index].token, Token::Whitespace(_)));
    let (Some(first), Some(second)) = (words.next(), words.next()) else { return Ok(Action::Run) };
    match keyword(&tokens[first].token) {
        Keyword::DESCRIBE | Keyword::DESC => {
            let is_query = matches!(
                keyword(&tokens[second].token),
                Keyword::SELECT | Keyword::WITH | Keyword::FROM | Keyword::VALUES
            );
            tokens[first].token =
                if is_query { Token::Whitespace(Whitespace::Space) } else { Token::make_keyword("FROM") };
            Ok(Action::Describe)
        }
        Keyword::COPY => {
            tokens.drain(..second);
            CopyTo::take(tokens).map(Action::Copy)
        }
        _ => Ok(Action::Run),
    }
}

/// The parser takes `FROM t WHERE b` only with a SELECT.
fn select_all_before_where(tokens: &mut Vec<TokenWithSpan>) {
    // For each open bracket: whether it has had no token yet, and the place of a FROM that starts it.
    let (mut levels, mut places) = (vec![(true, None)], Vec::new());
    for (index, token) in tokens.iter().enumerate().filter(|it| !matches!(it.1.token, Token::Whitespace(_))) {
        let count = levels.len();
        let (is_start, from) = &mut levels[count - 1];
        match (keyword(&token.token), std::mem::take(is_start)) {
            (Keyword::FROM, true) => *from = Some(index),
            (Keyword::SELECT, _) => *from = None,
            (Keyword::WHERE, _) => places.extend(from.take()),
            _ if token.token == Token::LParen => levels.push((true, None)),
            _ if token.token == Token::RParen && count > 1 => levels.truncate(count - 1),
            _ => {}
        }
    }
    places.sort_unstable();
    for place in places.into_iter().rev() {
        tokens.splice(place..place, [Token::make_keyword("SELECT"), Token::Mul].map(TokenWithSpan::wrap));
    }
}

/// The parser takes `count_if(a = 1)` for a named argument, as in `read_csv`, but not `a == 1`.
fn compare_in_calls(tokens: &mut [TokenWithSpan]) {
    // For each open bracket: whether it is that of a call with no options.
    let (mut levels, mut before) = (Vec::new(), [Token::EOF, Token::EOF]);
    for token in tokens.iter_mut().map(|it| &mut it.token).filter(|it| !matches!(it, Token::Whitespace(_))) {
        match (&before, &*token) {
            ([_, last], Token::LParen) => {
                levels.push(matches!(last, Token::Word(name) if !is_reader(&name.value.to_lowercase())))
            }
            (_, Token::RParen) => drop(levels.pop()),
            ([first, Token::Word(_)], Token::Eq)
                if levels.last() == Some(&true)
                    && (matches!(first, Token::LParen | Token::Comma)
                        || matches!(keyword(first), Keyword::DISTINCT | Keyword::ALL)) =>
            {
                *token = Token::DoubleEq;
            }
            _ => {}
        }
        before = [before[1].clone(), token.clone()];
    }
}

/// Puts in the WHERE that `FILTER (b)` leaves out.
fn with_filter_keywords(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut respelled: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut last = [Token::EOF, Token::EOF, Token::EOF];
    for token in tokens {
        if !matches!(token.token, Token::Whitespace(_)) {
            if matches!(&last, [Token::RParen, filter, Token::LParen] if keyword(filter) == Keyword::FILTER)
                && keyword(&token.token) != Keyword::WHERE
            {
                respelled.push(TokenWithSpan::new(Token::make_keyword("WHERE"), token.span));
            }
            last.rotate_left(1);
            last[2] = token.token.clone();
        }
        respelled.push(token);
    }
    respelled
}

/// Each bracket, and each operator of a chain such as `a + b + c`, is a level of recursion in
/// planning. This counts them from above, before anything recurses.
fn check_nesting(tokens: &[TokenWithSpan]) -> Result<()> {
    // For each open bracket: the operators since its last comma, and the deepest bracket among them.
    let mut levels = vec![(0, 0)];
    for token in tokens {
        let count = levels.len();
        let (operators, inner) = levels.last_mut().expect("the outermost level");
        match &token.token {
            Token::LParen | Token::LBracket | Token::LBrace => levels.push((0, 0)),
            Token::RParen | Token::RBracket | Token::RBrace if count > 1 => {
                let depth = *operators + *inner + 1;
                levels.pop();
                levels[count - 2].1 = levels[count - 2].1.max(depth);
            }
            Token::Comma => *operators = 0,
            Token::Word(word) if word.keyword == Keyword::WHEN => *operators = 0,
            Token::Word(word) => *operators += usize::from(word.keyword != Keyword::NoKeyword),
            Token::Whitespace(_) | Token::Number(..) | Token::SingleQuotedString(_) | Token::Period => {}
            _ => *operators += 1,
        }
        if levels.len() > MAX_BRACKETS + 1
            || levels.last().is_some_and(|(operators, inner)| operators + inner > MAX_DEPTH)
        {
            let at = token.span.start;
            return plan_err!(
                "the SQL nests more deeply than {MAX_BRACKETS} brackets or {MAX_DEPTH} operators{at}"
            );
        }
    }
    Ok(())
}

fn lower_names(tokens: &mut [TokenWithSpan]) -> Spellings {
    let mut spellings = Spellings::default();
    let mut before = Keyword::NoKeyword;
    for token in tokens.iter_mut().filter(|token| !matches!(token.token, Token::Whitespace(_))) {
        let Token::Word(word) = &mut token.token else {
            before = Keyword::NoKeyword;
            continue;
        };
        let is_path = matches!(before, Keyword::FROM | Keyword::JOIN) && word.value.contains(['.', '/', '*']);
        if !is_path {
            let lower = word.value.to_lowercase();
            let spelled = std::mem::replace(&mut word.value, lower);
            // A type's name follows AS too, but is a keyword.
            let is_alias = before == Keyword::AS && word.keyword == Keyword::NoKeyword;
            let names = if is_alias { &mut spellings.aliases } else { &mut spellings.others };
            names.entry(word.value.clone()).or_insert(spelled);
        }
        before = word.keyword;
    }
    spellings
}
