import { Transform } from 'class-transformer';
import { IsIn, IsInt, IsNumber, IsOptional, IsPositive, IsString } from 'class-validator';
import { Describe } from 'nestjs-tool-orchestrator';

export class OrderRef {
  @Describe('Such as SO-1234')
  @Transform(({ value }: { value: string }) => value.normalize('NFKC').trim().toUpperCase())
  @IsString()
  orderId!: string;
}

export class ListOrdersDto {
  @IsInt() userId!: number;
}

export class RefundDto extends OrderRef {
  @Describe('In yuan')
  @IsNumber({ maxDecimalPlaces: 2 })
  @IsPositive()
  amount!: number;

  @IsOptional() @IsString() reason?: string;
}

export class Order {
  @IsString() orderId!: string;
  @IsString() item!: string;
  @IsNumber() total!: number;
  @IsIn(['paid', 'shipped', 'late', 'delivered']) status!: string;
}

export class OrderDetails extends Order {
  @IsNumber() refunded!: number;
}
