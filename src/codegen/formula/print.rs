//! A formula's steps as text.

use super::{ElementType, Formula, Instruction, Leaf, Operator, Value};

impl Formula {
    /// Each step, as a call such as `add_f32(v0, v1)` to a function that both languages define.
    pub fn print(
        &self,
        leaf: impl Fn(Leaf, ElementType) -> String,
    ) -> impl Iterator<Item = (Value, String)> {
        let print = move |&(ty, step): &(ElementType, Instruction)| match step {
            Instruction::Leaf(own) => leaf(own, ty),
            Instruction::Apply(operator, operands) => {
                let function = operator.function(self.operand_type(operands));
                let operands: Vec<_> = operands.iter().flatten().map(Value::to_string).collect();
                format!("{function}({})", operands.join(", "))
            }
        };
        (0..).map(Value).zip(self.steps.iter().map(print))
    }

    /// The result's real part as nested calls, for a message: `relu(add(x, y))`.
    #[cfg(feature = "cuda-unpinned")]
    pub fn describe(&self, leaf: impl Fn(Leaf) -> String) -> String {
        // A step that is used twice doubles the text.
        const LONGEST: usize = 300;
        let mut texts = Vec::<String>::new();
        for &(_, step) in &self.steps {
            texts.push(match step {
                Instruction::Leaf(own) => leaf(own),
                Instruction::Apply(operator, operands) => {
                    let name = operator.name(self.operand_type(operands));
                    let operands = operands.iter().flatten().map(|x| &*texts[x.index()]);
                    let operands = operands.collect::<Vec<_>>().join(", ");
                    format!("{name}({})", if operands.len() > LONGEST { ".." } else { &operands })
                }
            });
        }
        self.outputs.first().map_or_else(String::new, |x| texts.swap_remove(x.0 as usize))
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Operator {
    fn function(self, from: ElementType) -> String {
        match self {
            Self::Cast(_) | Self::Chop(_) | Self::Round(_) => self.name(from),
            _ => format!("{}_{from}", self.name(from)),
        }
    }

    /// Only a conversion's has types in it.
    fn name(self, from: ElementType) -> String {
        let name = match self {
            Self::Add => "add",
            Self::Sub => "sub",
            Self::Mul => "mul",
            Self::Div => "div",
            Self::Neg => "neg",
            Self::Abs => "abs",
            Self::Exp => "exp",
            Self::Sqrt => "sqrt",
            Self::Ln => "ln",
            Self::Sin => "sin",
            Self::Cos => "cos",
            Self::Pow => "pow",
            Self::Trunc => "trunc",
            Self::Masked => "masked",
            Self::Activation(activation) => activation.name(),
            Self::Less => "less",
            Self::LessEqual => "less_equal",
            Self::Equal => "equal",
            Self::Select => "select",
            Self::Narrow => "narrow",
            Self::Cast(to) => return format!("{from}_to_{to}"),
            Self::Chop(to) => return format!("chop_{from}_to_{to}"),
            Self::Round(to) => return format!("round_to_{to}"),
        };
        name.replace('-', "_")
    }
}
